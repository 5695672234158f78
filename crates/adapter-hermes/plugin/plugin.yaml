name: session-warden
description: Lets session-warden wake a chat, and test whether a chat's model answers.
