"""What the scripted model answers in the learning loop, and one round of it for any runtime."""

import json

from harness import HOME, warden

API = {
    "summary_provider": "api",
    "anthropic_api_key": "made-up",
    "anthropic_base_url": "http://127.0.0.1:8787",
}
CORRECTION = "No. Run the migrations on staging before you touch production, as we did in March."
AGAIN = "Good. Now release the invoices service in the same way, and tell me when it is out."
LESSON = "Try each migration on staging first."
SKILL = {
    "name": "ship-it",
    "description": "Releases a service: tag, then push.",
    "steps": ["Tag it", "Push it"],
    "quotes": ["before you touch production", "release the invoices service"],
}
CASES = [{"id": f"c{n}", "question": f"Migrate {n}", "expected": LESSON} for n in range(5)]
# By a word of the material that only one prompt gets. The first that fits wins.
ANSWERS = {
    "<existing-skills>": {"skills": [SKILL]},
    "<expected>": {"pass": True, "note": "It does."},
    "<situation>": {"answer": "Staging first."},
    "<rubric>": {"score": 7, "reason": "Fair."},
    "<role>": {"score": 64, "insight": "It needs telling.", "action": "Tell it."},
    "<folder>": {"title": "Migrations", "summary": "The walrus table was migrated."},
    "<page>": {"summary": "A day of migrations."},
    "</notes>\\n\\n<lessons>": {"verdicts": [{"id": 1, "keep": True}]},
    "<transcripts>": {"lessons": [{"lesson": LESSON, "quote": "Run the migrations on staging"}]},
    "<memory>": {"cases": CASES},
}
REPLIES = [{"when": word, "times": -1, "text": json.dumps(said)} for word, said in ANSWERS.items()]


def done(*arguments, **settings):
    """The JSON of a command that has succeeded, and has passed over nothing."""
    ran = warden(*arguments, "--json", **settings)
    assert ran.returncode == 0, ran.stderr
    outcome = json.loads(ran.stdout)
    assert not outcome.get("problems"), outcome
    return outcome


def teach(agent, **settings):
    """Gives `agent`, who has been told CORRECTION and AGAIN, the lesson and the skill."""
    done("reflect", "--agent", agent, **settings)
    assert len(done("apply-lessons", agent)["added"]) == 1
    done("harvest-skills", "--agent", agent, **settings)
    done("promote-skill", agent, SKILL["name"])


def scores(agent, prompts, **settings):
    tasks = HOME / "tasks.jsonl"
    lines = ({"id": word, "category": "c", "prompt": word, "rubric": "r"} for word in prompts)
    tasks.write_text("\n".join(map(json.dumps, lines)))
    outcome = done("scorecard", "--agent", agent, scorecard_tasks=tasks, **settings)
    return [mark["score"] for mark in outcome["results"][0]["marks"]]
