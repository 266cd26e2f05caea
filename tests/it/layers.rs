//! Imports follow the order of modules in `docs/architecture.md`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

pub fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| if path.is_dir() { files_under(&path, extension) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|its| its == extension)).collect()
}

/// The first name of each path that starts at `crate::`, also within braces.
fn imported(source: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let name_at =
            |at: usize| rest[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
        if !rest.starts_with('{') {
            names.push(name_at(0));
            continue;
        }
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => names.push(name_at(at + 1)),
                _ => {}
            }
        }
    }
    names.into_iter().filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_module_imports_only_from_the_rows_below_it() {
    assert_eq!(imported("use crate::{a::{x, y}, b,\n}; crate::c::d()"), ["a", "b", "c"]);
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md")).unwrap();
    let table = page.split_once("| Modules | Job |").unwrap().1;
    let rows = table.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next()).enumerate();
    let row_of: HashMap<&str, usize> =
        rows.flat_map(|(row, names)| names.split([',', ' ', '`']).map(move |name| (name, row))).collect();

    let (source, mut faults) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for file in files_under(&source, "rs").iter().filter(|file| file.parent() != Some(&source)) {
        let within = file.strip_prefix(&source).unwrap();
        let module = within.iter().next().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(file).unwrap();
        let row = |name: &str| row_of.get(name).unwrap_or_else(|| panic!("the table of modules lacks `{name}`"));
        let upward = imported(&text).into_iter().filter(|name| *name != module && row(name) <= row(module));
        faults.extend(upward.map(|name| format!("{} imports {name}", within.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
