name: session-warden
description: Lets session-warden wake a chat, ask its model and hold it to a budget, and lets a chat search its own past.
provides_tools: [chat_recall]
