//! The agent's to-do list, and the standing goal that its runtime makes it work towards.

use serde::{Deserialize, Serialize};
use warden_core::{Intent, Timestamp, ToolResult};

use crate::items::{Item, ItemKind, MAX_ITEMS};

/// The to-dos of one session. Finished ones stay in the list, because each closes any item with the
/// same text that was carried over from an earlier handoff.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Todos(Vec<Todo>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Todo {
    runtime_id: Option<String>,
    item: Item,
    done: bool,
    #[serde(default)]
    is_goal: bool,
    #[serde(default)]
    added_at: Option<Timestamp>,
    #[serde(default)]
    done_at: Option<Timestamp>,
}

impl Todo {
    fn mark(&mut self, done: bool, at: Option<Timestamp>) {
        if self.done != done {
            self.done = done;
            self.done_at = at.filter(|_| done);
        }
    }
}

impl Todos {
    /// Applies a successful tool call to the list. Returns whether the call was about to-dos.
    pub fn follow(&mut self, intent: &Intent, result: &ToolResult, at: Option<Timestamp>) -> bool {
        match intent {
            Intent::AddTodo(text) => {
                self.add(text, false, at).runtime_id.clone_from(&result.todo_id)
            }
            Intent::MarkTodo(id, done) => {
                // Search from the end, because a new backend session numbers its to-dos from 1
                // again.
                let named = self.0.iter_mut().rfind(|todo| todo.runtime_id.as_ref() == Some(id));
                named.into_iter().for_each(|todo| todo.mark(*done, at));
            }
            Intent::SetTodos(list) => {
                self.0.iter_mut().filter(|todo| !todo.is_goal).for_each(|todo| todo.mark(true, at));
                for todo in list {
                    self.add(&todo.text, todo.done, at);
                }
            }
            _ => return false,
        }
        true
    }

    pub fn set_goal(&mut self, goal: Option<&str>, at: Option<Timestamp>) {
        self.0.iter_mut().filter(|todo| todo.is_goal).for_each(|todo| todo.mark(true, at));
        if let Some(goal) = goal {
            self.add(&format!("Standing goal: {goal}"), false, at).is_goal = true;
        }
    }

    /// Adds the to-do `text` at the end of the list, or moves it there if the list already has it.
    fn add(&mut self, text: &str, done: bool, at: Option<Timestamp>) -> &mut Todo {
        let item = Item::new(ItemKind::Open, text);
        let known = self.0.iter().position(|todo| todo.item.id == item.id);
        let known = known.map(|place| self.0.remove(place));
        if self.0.len() >= MAX_ITEMS {
            self.0.remove(self.0.iter().position(|todo| todo.done).unwrap_or(0));
        }
        let runtime_id = None;
        let done_at = None;
        let new = Todo { runtime_id, item, done: false, is_goal: false, added_at: at, done_at };
        let todo = self.0.push_mut(known.unwrap_or(new));
        todo.mark(done, at);
        todo
    }

    /// Undoes every addition and completion made at or after `since`.
    pub fn rewind(&mut self, since: Timestamp) {
        self.0.retain(|todo| todo.added_at < Some(since));
        let undone = self.0.iter_mut().filter(|todo| todo.done_at >= Some(since));
        undone.for_each(|todo| todo.mark(false, None));
    }

    pub fn open(&self) -> impl Iterator<Item = &Item> {
        self.0.iter().filter(|todo| !todo.done).map(|todo| &todo.item)
    }

    /// Whether the list has an item with this `id`, open or finished.
    pub fn knows(&self, id: &str) -> bool {
        self.0.iter().any(|todo| todo.item.id == id)
    }
}
