//! Telling others what happened: the operator, of what needs a person.

pub mod attention;
