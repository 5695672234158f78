use serde::Deserialize;
use warden_core::text::{clip, is_among};
use warden_core::{Intent, Todo, ToolCall};

use crate::content::{Block, Raw, parse, string};

/// The most characters kept of a tool's argument. That is enough to tell what the call did, and a
/// command can hold a whole file.
const MAX_ARGUMENT: usize = 1000;
/// Word prefixes that mark a tool or its action as read-only.
const READING: &str = "get list read search find fetch query view show look resolve describe status \
    check poll log inspect runs count browse screenshot snapshot navigate preview computer recall";
/// Verbs that mark a tool or its action as changing something.
const WRITING: &str = "create add update edit delete remove send post write set save merge upload";
/// MCP servers whose calls, such as clicks and notes, do not count as changes.
const IGNORED_MCP_SERVERS: [&str; 5] =
    ["session-warden", "browser", "chrome", "playwright", "puppeteer"];
/// The runtimes' built-in tools that change something, unless their action is read-only.
const MUTATING_TOOLS: &str = "message send_message sendmessage sessions_send conversations_send cron \
    cronjob croncreate crondelete automations gateway memory skill_manage discord discord_admin \
    ha_call_service kanban_create kanban_complete artifact";

/// The arguments that we read from a tool call, across all the tools that we know.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Input<'a> {
    #[serde(borrow, alias = "filePath")]
    file_path: Raw<'a>,
    notebook_path: Raw<'a>,
    path: Raw<'a>,
    #[serde(alias = "cmd")]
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
    session_id: Raw<'a>,
    action: Raw<'a>,
    title: Raw<'a>,
    name: Raw<'a>,
    target: Raw<'a>,
    to: Raw<'a>,
    message: Raw<'a>,
    text: Raw<'a>,
    #[serde(alias = "patchText")]
    patch: Raw<'a>,
    prompt: Raw<'a>,
    input: Raw<'a>,
    #[serde(alias = "plan")]
    todos: Raw<'a>,
}

#[derive(Deserialize)]
struct ListedTodo<'a> {
    #[serde(borrow, alias = "step", alias = "description")]
    content: Raw<'a>,
    status: Raw<'a>,
}

/// The tool call that `block` holds.
pub fn tool_call(block: &Block<'_>) -> ToolCall {
    let [id, name] = [block.id, block.name].map(|field| string(field).unwrap_or_default());
    function_call(&id, &name, block.input.map_or("", |raw| raw.get()))
}

/// Builds the call of the tool `name` with the JSON `arguments`. Its intent is recognised from the
/// usual names of the tools that edit files, run commands, start subagents, keep to-dos and change
/// other things.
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

    let lower_case = name.to_ascii_lowercase();
    // OpenClaw offers its own tools to Claude Code through MCP, under this prefix.
    let tool = lower_case.trim_start_matches("mcp__openclaw__");
    let intent = match tool {
        "write" | "edit" | "multiedit" | "notebookedit" | "write_file" | "replace" | "patch"
        | "apply_patch" => {
            let patched = || Some(Intent::Patch(files_in(&string(input.patch.or(input.input))?)));
            first(&file).map(Intent::Edit).or_else(patched)
        }
        "bash" | "exec" | "terminal" | "exec_command" | "shell_command" | "run_shell_command" => {
            first(&[input.command]).map(Intent::Command)
        }
        "agent" | "task" | "sessions_spawn" | "delegate_task" | "spawn_agent" | "invoke_agent" => {
            first(&[input.description, input.task, input.goal, input.message, input.prompt])
                .map(Intent::Spawn)
        }
        "taskcreate" => first(&[input.subject]).map(Intent::AddTodo),
        "taskupdate" if input.status.is_some() => {
            let id = first(&[input.task_id]).or_else(|| Some(input.task_id?.get().to_owned()));
            id.map(|id| Intent::MarkTodo(id, closed(input.status)))
        }
        "todowrite" | "update_plan" | "todo" | "write_todos" => {
            parse::<Vec<ListedTodo<'_>>>(input.todos).map(|list| {
                let todo =
                    |t: &ListedTodo<'_>| Some(Todo::new(first(&[t.content])?, closed(t.status)));
                Intent::SetTodos(list.iter().filter_map(todo).collect())
            })
        }
        _ if changes_something(tool, string(input.action).as_deref().unwrap_or_default()) => {
            let recipient = first(&[input.target, input.to]).map(|whom| format!("to {whom}:"));
            let about = first(&[input.title, input.subject, input.name, input.message, input.text]);
            let parts = [first(&[input.action]), recipient, about.or_else(|| first(&file))];
            Some(Intent::Change(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")))
        }
        _ => None,
    };
    let intent = intent.unwrap_or_else(|| {
        let others = [
            input.pattern,
            input.url,
            input.query,
            input.command,
            input.description,
            input.session_id,
        ];
        Intent::Other(first(&file).or_else(|| first(&others)).unwrap_or_default())
    });
    // Identify a shell call by its command alone, because a model words the description of the same
    // command differently each time.
    let input = if let Intent::Command(command) = &intent {
        command.clone().into()
    } else {
        std::borrow::Cow::Borrowed(arguments)
    };
    ToolCall::new(id, name, intent, &input)
}

/// Whether calling `tool` with `action` may change something. An MCP tool does not declare what it
/// does, so it counts as a change unless its name or action shows that it only reads.
fn changes_something(tool: &str, action: &str) -> bool {
    let is_aid = IGNORED_MCP_SERVERS.iter().any(|name| tool.contains(name));
    let may_change = tool.starts_with("mcp_") && !is_aid || is_among(MUTATING_TOOLS, tool);
    // Leave out the MCP server's name, which can be any word and could look like a verb.
    let own_name = tool.rsplit("__").next().unwrap_or(tool);
    let mut words = own_name.split(['_', '-']).chain(action.split(['_', '-']));
    let only_looks = |word: &str| READING.split(' ').any(|verb| word.starts_with(verb));
    // The first verb decides. It may follow the name of a product: `slack_get_thread` reads, and
    // `create_list` writes.
    let is_verb = |word: &&str| only_looks(word) || is_among(WRITING, word);
    may_change && !words.find(is_verb).is_some_and(only_looks)
}

/// The files that a patch in the format of `apply_patch` names.
fn files_in(patch: &str) -> Vec<String> {
    let path = |line: &str| Some(line.strip_prefix("*** ")?.split_once(" File: ")?.1.trim().into());
    patch.lines().filter_map(path).collect()
}
