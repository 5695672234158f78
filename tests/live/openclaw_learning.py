"""The learning loop on a gateway's real transcripts, and what then reaches the agent's prompt."""

import json

import learning_script as learning
from harness import sessions
from learning_script import API
from openclaw_lab import STATE, Chat, requests
from openclaw_script import AGENTS


class Learning:
    def test_a_lesson_and_a_skill_reach_the_turns_of_the_scorecard(self):
        for agent in AGENTS:
            with self.subTest(agent):
                chat = Chat(agent)
                chat.ask(learning.CORRECTION)
                chat.ask(learning.AGAIN)
                learning.teach(agent, **API)
                review = learning.done("fleet-review", "--agent", agent, **API)
                self.assertEqual(review["results"][0]["score"], 64)
                self.assertIn("2 turns in ", requests("<role>", with_tools=False)[-1].newest)

                # A name that is in the task would not be hidden.
                quiz = f"QUIZ-{AGENTS.index(agent)}"
                self.assertEqual(learning.scores(agent, [quiz, "FAILS"], **API), [7, 0])
                self.assertIn(learning.LESSON, requests(quiz)[0].text)
                self.assertIn(learning.SKILL["description"], requests(quiz)[0].text)
                judged = requests("<rubric>", with_tools=False)[-1].newest
                self.assertIn("I am [name], on [name].", judged)
                self.assertEqual(chat.replies(), ["OK", "OK"])
        self.assertEqual([own for own in sessions("--all") if ":explicit:" in own["channel"]], [])

    def test_a_turn_that_hangs_is_ended_and_scored_0(self):
        self.assertEqual(learning.scores("beta", ["HANG-8."], scorecard_turn_timeout=5, **API), [0])

    def test_an_eval_is_shown_what_the_gateway_shows(self):
        lessons = [f"Rule number {number:04} holds." for number in range(1500)]
        memory = "## Lessons learned\n" + "".join(f"- {lesson}\n" for lesson in lessons)
        (STATE / "workspace-gamma/MEMORY.md").write_text(memory)
        (STATE / "evals/gamma").mkdir(parents=True)
        (STATE / "evals/gamma/cases.jsonl").write_text(json.dumps(learning.CASES[0]))
        learning.scores("gamma", ["LOOK"], **API)
        outcome = learning.done("eval-memory", "--agent", "gamma", **API)
        real, ours = requests("LOOK")[-1].text, requests("<file>", with_tools=False)[-1].text
        lost = {lesson for lesson in lessons if lesson[:-1] not in real}
        self.assertGreater(len(lost), 700)
        self.assertFalse({lesson for lesson in lessons if lesson[:-1] not in ours} ^ lost)
        self.assertFalse(set(outcome["results"][0]["beyondCap"]) ^ lost)
