use serde::Deserialize;
use warden_core::text::clip;
use warden_core::{Intent, Todo, ToolCall};

use crate::content::{Block, Raw, parse, string};

/// Enough of an argument to tell what the call did. A command can hold a whole file.
const MAX_ARGUMENT: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input<'a> {
    #[serde(borrow)]
    file_path: Raw<'a>,
    notebook_path: Raw<'a>,
    path: Raw<'a>,
    command: Raw<'a>,
    description: Raw<'a>,
    task: Raw<'a>,
    goal: Raw<'a>,
    subject: Raw<'a>,
    #[serde(rename = "taskId")]
    task_id: Raw<'a>,
    status: Raw<'a>,
    pattern: Raw<'a>,
    url: Raw<'a>,
    query: Raw<'a>,
    #[serde(alias = "plan")]
    todos: Raw<'a>,
}

#[derive(Deserialize)]
struct ListedTodo<'a> {
    #[serde(borrow, alias = "step")]
    content: Raw<'a>,
    status: Raw<'a>,
}

/// The call in a tool block.
pub fn tool_call(block: &Block<'_>) -> ToolCall {
    let [id, name] = [block.id, block.name].map(|field| string(field).unwrap_or_default());
    function_call(&id, &name, block.input.map_or("", |raw| raw.get()))
}

/// The call of the tool `name` with the JSON `arguments`. It knows the usual names of the tools that
/// edit files, run commands, start subagents and keep to-dos.
pub fn function_call(id: &str, name: &str, arguments: &str) -> ToolCall {
    let input: Input<'_> = serde_json::from_str(arguments).unwrap_or_default();
    let first = |fields: &[Raw<'_>]| {
        let text = fields.iter().find_map(|field| string(*field));
        text.map(|text| clip(&text, MAX_ARGUMENT).into_owned())
    };
    let closed = |status: Raw<'_>| {
        matches!(string(status).as_deref(), Some("completed" | "deleted" | "cancelled"))
    };
    let file = [input.file_path, input.notebook_path, input.path];

    let intent = match name.to_ascii_lowercase().as_str() {
        "write" | "edit" | "multiedit" | "notebookedit" | "write_file" | "patch" => {
            first(&file).map(Intent::Edit)
        }
        "bash" | "exec" | "mcp__openclaw__exec" | "terminal" => {
            first(&[input.command]).map(Intent::Command)
        }
        "agent" | "task" | "sessions_spawn" | "delegate_task" => {
            first(&[input.description, input.task, input.goal]).map(Intent::Spawn)
        }
        "taskcreate" => first(&[input.subject]).map(Intent::AddTodo),
        "taskupdate" if input.status.is_some() => {
            let id = first(&[input.task_id]).or_else(|| Some(input.task_id?.get().to_owned()));
            id.map(|id| Intent::MarkTodo(id, closed(input.status)))
        }
        "todowrite" | "update_plan" | "todo" => {
            parse::<Vec<ListedTodo<'_>>>(input.todos).map(|list| {
                let todo =
                    |t: &ListedTodo<'_>| Some(Todo::new(first(&[t.content])?, closed(t.status)));
                Intent::SetTodos(list.iter().filter_map(todo).collect())
            })
        }
        _ => None,
    };
    let intent = intent.unwrap_or_else(|| {
        let others = [input.pattern, input.url, input.query, input.command, input.description];
        Intent::Other(first(&file).or_else(|| first(&others)).unwrap_or_default())
    });
    // A model words the description of one command anew each time.
    let input = if let Intent::Command(command) = &intent {
        command.clone().into()
    } else {
        std::borrow::Cow::Borrowed(arguments)
    };
    ToolCall::new(id, name, intent, &input)
}
