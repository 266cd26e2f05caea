//! Reads the tables of calls. A line begins a journey, and an indented line continues it. It is one of:
//!
//! ```text
//! METHOD PATH | bearer TOKEN | send BODY | note TEXT | STATUS TEXT
//! rushgate ARGUMENTS | send INPUT | note TEXT | STATUS TEXT
//! $variable = SQL
//! ```
//!
//! Only a call's first and last fields are required: the last is its status, and text that its answer or
//! `Location` must contain. A body of `@FILE` is one of the deployment's files. Calls with the same first
//! field and note share a row of the result. SQL is not timed, and is asked until it gives a row.
//!
//! `$n` is new in each run of a journey, and each member of a JSON answer becomes a variable too.

use anyhow::{Context, bail};

/// Steps that are repeated together, because the later ones use or undo what the earlier ones did.
pub type Journey = Vec<Step>;

pub enum Step {
    Call(Call),
    Query { variable: String, sql: String },
}

#[derive(Default)]
pub struct Call {
    pub name: String,
    pub line: String,
    pub bearer: Option<String>,
    pub body: String,
    pub status: u16,
    pub expected: String,
}

pub fn parse(table: &str) -> anyhow::Result<Vec<Journey>> {
    let mut journeys: Vec<Journey> = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let step = Step::parse(line.trim()).with_context(|| line.to_owned())?;
        match journeys.last_mut().filter(|_| line.starts_with(' ')) {
            Some(journey) => journey.push(step),
            None => journeys.push(vec![step]),
        }
    }
    Ok(journeys)
}

impl Step {
    fn parse(text: &str) -> anyhow::Result<Self> {
        if let Some((variable, sql)) = text.strip_prefix('$').and_then(|rest| rest.split_once(" = ")) {
            return Ok(Self::Query { variable: variable.to_owned(), sql: sql.to_owned() });
        }
        let fields: Vec<&str> = text.split(" | ").collect();
        let [line, options @ .., answer] = &fields[..] else { bail!("a call needs a status") };
        let (status, expected) = answer.split_once(' ').unwrap_or((answer, ""));
        let (name, line, expected) = (format!("`{line}`"), (*line).to_owned(), expected.to_owned());
        let mut call = Call { name, line, status: status.parse()?, expected, ..Call::default() };
        for option in options {
            match option.split_once(' ') {
                Some(("bearer", token)) => call.bearer = Some(token.to_owned()),
                Some(("send", body)) => call.body = body.to_owned(),
                Some(("note", note)) => call.name = format!("{}, {note}", call.name),
                _ => bail!("`{option}` is no field of a call"),
            }
        }
        Ok(Self::Call(call))
    }
}
