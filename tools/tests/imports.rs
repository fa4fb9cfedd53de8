//! No crate's modules import each other in a circle, not even a parent and its child.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

use std::{collections::BTreeMap, fs, path::Path};

const CRATES: [&str; 9] =
    ["analysis", "common", "master", "master/core", "tools", "tools/client", "tools/slurm", "worker", "worker/core"];

type Module = Vec<String>;

/// The code of each module, without its comments and tests.
fn read(path: &Path, module: Module, sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = [&module[..], &[name.into()]].concat();
        if name != "tests" && path.is_dir() {
            read(&path, inner, sources);
        } else if name != "tests" && path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//"))).join("\n");
            // Saying who may see an item imports nothing.
            let code = code.replace("pub(in crate::", "pub(in_crate_").replace("pub(in super::", "pub(in_super_");
            let is_parent = matches!(name, "mod" | "lib") || name == "main" && !path.with_file_name("lib.rs").exists();
            sources.insert(if is_parent { module.clone() } else { inner }, code);
        }
    }
}

/// The paths with a `::` in some code, with braces multiplied out.
fn paths(code: &str) -> Vec<Vec<&str>> {
    let (mut paths, mut path, mut prefixes) = (Vec::new(), Vec::new(), Vec::<Vec<&str>>::new());
    for piece in code.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        path.extend(Some(word).filter(|word| !word.is_empty()));
        match &piece[word.len()..] {
            ":" => {}
            "{" if word.is_empty() && !path.is_empty() => {
                prefixes.push([prefixes.last().cloned().unwrap_or_default(), std::mem::take(&mut path)].concat());
            }
            end => {
                if !word.is_empty() && (path.len() > 1 || !prefixes.is_empty()) {
                    paths.push([prefixes.last().cloned().unwrap_or_default(), path.clone()].concat());
                }
                path.clear();
                prefixes.pop_if(|_| end == "}");
            }
        }
    }
    paths
}

/// The module that has what a path names, unless that is in another crate.
fn resolve(from: &Module, path: &[&str], sources: &BTreeMap<Module, String>) -> Module {
    let mut module = from.clone();
    for segment in path {
        match *segment {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            name if sources.contains_key(&[&module[..], &[name.into()]].concat()) => module.push(name.into()),
            _ => break,
        }
    }
    module
}

/// The modules that are on a circle, or between two.
fn tangled(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let imported = |(from, code): (&Module, &String)| {
        let modules = paths(code).into_iter().map(|path| resolve(from, &path, sources));
        Vec::from_iter(modules.filter(|to| to != from).map(|to| (from.join("::"), to.join("::"))))
    };
    let mut imports = Vec::from_iter(sources.iter().flat_map(imported).collect::<std::collections::BTreeSet<_>>());
    while let Some(loose) = imports.iter().position(|(from, to)| {
        !imports.iter().any(|(next, _)| next == to) || !imports.iter().any(|(_, before)| before == from)
    }) {
        imports.remove(loose);
    }
    imports.iter().map(|(from, to)| format!("crate::{from} uses crate::{to}")).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for name in CRATES {
        let mut sources = BTreeMap::new();
        read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"), Vec::new(), &mut sources);
        assert_eq!(tangled(&sources), [""; 0], "in {name}");
        let child = sources.keys().find(|module| module.len() == 1).unwrap().clone();
        sources.entry(Vec::new()).or_default().push_str(&format!("\nuse self::{{x, {}::Thing}};", child[0]));
        sources.entry(child).or_default().push_str("\nuse super::Other;");
        assert!(!tangled(&sources).is_empty(), "a circle in {name} would go unseen");
    }
}
