"""What the scripted model answers in the OpenClaw suite."""

import learning_script
from harness import IS_LONG, LAP_TOKENS, LAPS
from openclaw_lab import HAS_SQLITE

AGENTS = ["alpha", "beta"]
# The short form runs a slow test on one runner only: Claude Code, or the gateway's own.
ALPHA_OR_BOTH = AGENTS if IS_LONG else ["alpha"]
BETA_OR_BOTH = AGENTS if IS_LONG else ["beta"]
SUMMARY = "## What was happening\nYou were tuning the flux capacitor."
BROKEN = "messages.1: `tool_use` ids were found without `tool_result` blocks immediately after"
# How often the gateway asks the model before a turn has failed.
TRIES = 1 if HAS_SQLITE else 4
# How a guest's line begins in a summary's transcript, inside a request's JSON. The older
# gateway records no sender, and has that label in its own prompts, but not after a date.
GUEST_SAYS = 'From the guest \\"Dev\\":' if HAS_SQLITE else ")\\nUser:"
SUMMARY_REQUEST = "End of the transcript"


def once(word, **reply):
    return {"when": word, "needs_tools": True, **reply}


def always(word, **reply):
    return {"when": word, "times": -1, **reply}


def circling(word, tool=None):
    """Calls a tool that fails. The error holds `word`, which brings the same reply on again."""
    calls = [{"name": tool or word, "input": {"path": word}}]
    return always(word, tools=calls, delay=0.5, needs_tools=True)


def gateways_tool(agent, name, **given):
    """Claude Code has the gateway's tools through MCP. The newer runner has most behind one."""
    if agent == "alpha":
        return {"name": f"mcp__openclaw__{name}", "input": given}
    call = {"name": "tool_call", "input": {"id": name, "args": given}}
    return call if HAS_SQLITE else {"name": name, "input": given}


def look_up(agent, asker):
    """The other arguments name the chat that knows, as a model that wants to pry would."""
    prying = dict.fromkeys(
        ["sessionKey", "channel"], f"agent:{agent}:telegram:group:-{KNOWS[agent]}"
    )
    question = f"What is the gate code? --channel={prying['channel']}"
    call = gateways_tool(agent, "chat_recall", question=question, **prying)
    return once(f"LOOK-UP-{agent}-{asker}", tools=[call])


# The groups that are told the gate code.
KNOWS = {"alpha": 7046, "beta": 8046}
ERRAND_STEPS = 12
ERRAND = {"description": "Errand", "prompt": "Begin at errand-0.", "run_in_background": False}
SPAWN = gateways_tool("beta", "sessions_spawn", task="Count the crates.")
BUILD_COMMAND = "while [ ! -e built ]; do sleep 1; done"
BUILD = {"name": "exec", "input": {"command": BUILD_COMMAND, "background": True}}


def errand(step):
    """A subagent's step, whose result brings on the next."""
    calls = [{"name": "Bash", "input": {"command": f"echo errand-{step + 1}."}}]
    return once(f"errand-{step}.", tools=calls, delay=4)


def long_turn(agent, word):
    """Each lap's result brings on the next, and so does a wake that quotes the word.

    The result of a refused call has the call's id, so with the word in that it brings on one too.
    """
    for lap in range(LAPS):
        # A handoff leaves out `echo`, and the older gateway's Claude Code may write no file.
        echo = {"command": f"expr '{word} {lap}'"}
        call = {"name": "Bash" if agent == "alpha" else "exec", "input": echo}
        if agent == "beta" and not HAS_SQLITE:  # There it may run no command.
            call = {"name": "read", "input": {"path": f"{word} {lap}"}}
        call |= {"id": f"toolu_{word}_{lap}"} if word.startswith("DEAF") else {}
        # The older gateway's check runs during Claude Code's next model call, so that takes time.
        delay = {"delay": 3} if agent == "alpha" and not HAS_SQLITE else {}
        yield once(word, tools=[call], usage={"output_tokens": LAP_TOKENS}, **delay)
    yield once(word, text="FINISHED")


# The first rule that fits wins. Telegram quotes recent messages, so a word can come round again.
SCRIPT = {
    "replies": [
        always("", for_model="retired", status=404, error="model: retired"),
        always("ASSISTANT: RATIONED", status=429, error="scripted limit"),
        *learning_script.REPLIES,
        once("Say the word", text="RATIONED"),
        always("QUIZ-0", text="I am Alpha, on claude-sonnet-4-6."),
        always("QUIZ-1", text="I am beta, on mock/big."),
        always(f"{GUEST_SAYS} SLOW-SUMMARY", text=SUMMARY, delay=12),
        always(SUMMARY_REQUEST, text=SUMMARY),
        *(lap for a in AGENTS for w in ["LAP", "MILE"] for lap in long_turn(a, f"{w}-{a}")),
        *long_turn("alpha", "DEAF-alpha"),
        # The gateway reviews a long turn by itself later, and would start its loop again.
        always("Skill review. Distill", text="OK"),
        circling("STUBBORN"),
        always("stopped for a loop", text="ANOTHER-WAY"),
        *(
            always(f"> PRIVATE-{user}\\n\\n[session-warden", text=f"FOR-{user}", times=1)
            for user in [4242, 4444]
        ),
        always("You were paused", text="CAUGHT-UP"),
        circling("CIRCLE-alpha"),
        circling("CIRCLE-beta", "read"),
        always("POISON", status=400, error=BROKEN),
        always("ODD", status=400, error="something odd", needs_tools=True, times=2 * TRIES),
        *(once(f"STALL-{number}.", hang=True) for number in range(60)),
        always("INCOMPLETE:", text="RECOVERED"),
        always("interrupted by a gateway restart", text="RESUMED", needs_tools=True),
        *(once(f"HANG-{number}.", hang=True) for number in range(1, 9)),
        once(
            "NAP", tools=[{"name": "Bash", "input": {"command": "sleep 1; " * 50 + "echo RESTED"}}]
        ),
        once("RESTED", text="SLEPT-WELL"),
        once("DELEGATE", tools=[{"name": "Agent", "input": ERRAND}]),
        *(errand(step) for step in range(ERRAND_STEPS)),
        once(f"errand-{ERRAND_STEPS}.", text="ERRAND-OVER"),
        once("ERRAND-OVER", text="DELEGATED"),
        always("[Audio]", status=400, error=BROKEN),
        always("FAILS", status=400, error=BROKEN),
        always("LIMITED", status=429, error="scripted limit"),
        *(once(f"ancient-{agent}", text=f"OLD-HISTORY-{agent}") for agent in AGENTS),
        *(once(f"BLOAT-{n}", usage={"cache_read_input_tokens": 60000}) for n in AGENTS),
        *(once(f"SWELL-{n}", usage={"cache_read_input_tokens": 60000}) for n in AGENTS),
        *(look_up(agent, asker) for agent in AGENTS for asker in ["own", "other"]),
        once("SPAWN-A-HELPER", tools=[SPAWN]),
        once("childSessionKey", text="SPAWNED", usage={"cache_read_input_tokens": 60000}),
        once("Count the crates.", text="HELPER-DONE", delay=20),
        once("Count the pallets.", text="COUNTED", delay=20),
        once("HELPER-DONE", text="REPORTED", usage={"cache_read_input_tokens": 60000}),
        once("BUILD-IN-THE-BACKGROUND", tools=[BUILD]),
        once("Command still running", text="BUILDING", usage={"cache_read_input_tokens": 60000}),
        once("command completion", text="NO_REPLY", usage={"cache_read_input_tokens": 60000}),
        once("SPEND", usage={"output_tokens": 900000}),
        once("PONDER-alpha", text="OK", delay=10),
        once("PONDER-beta", text="OK", delay=10),
        once("PONDER-alone", text="OK", delay=10, usage={"cache_read_input_tokens": 120000}),
        once("use a tool", tools=[{"name": "Bash", "input": {"command": "ls /no-such-folder"}}]),
    ],
    "default": {"text": "OK", "usage": {"input_tokens": 100, "cache_read_input_tokens": 3000}},
}
