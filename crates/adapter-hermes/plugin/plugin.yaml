name: session-warden
description: Lets session-warden wake a chat and ask its model, and lets a chat search its own past.
provides_tools: [chat_recall]
