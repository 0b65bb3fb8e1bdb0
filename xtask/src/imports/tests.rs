use super::*;

/// Reads a crate from pairs of a file's name and its text. The first is the root.
fn crate_of(files: &[(&str, &str)]) -> Result<Crate> {
    let read = |wanted: &Path| {
        let file = files.iter().find(|(name, _)| wanted == *name);
        Ok(file.with_context(|| format!("cannot read {}", wanted.display()))?.1.to_owned())
    };
    Crate::read(files[0].0.as_ref(), &read)
}

fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    circles::find(&crate_of(files).unwrap())
}

/// Whether `a.rs` depends on `b.rs` when it has this text.
fn closes_circle(text: &str) -> bool {
    let root = "mod a; mod b; mod c; pub use b::B as Exported;";
    let second = "use crate::a::A; pub struct B; pub fn b() {} generate!(Generated);";
    let third = "pub use crate::b::*; pub use std::fmt::Write;";
    let first = format!("pub struct A; {text}");
    !circles_in(&[("lib.rs", root), ("a.rs", &first), ("b.rs", second), ("c.rs", third)]).is_empty()
}

#[test]
fn every_way_to_name_an_item_is_a_dependency() {
    for text in [
        "use crate::b::B;",
        "use super::{b::{B as Other}};",
        "use crate::b::B as _;",
        "use crate::b; fn f() { b::b() }",
        "use crate::b::{self as other}; fn f(_: Vec<other::B>) {}",
        "use crate::b::*; fn f(_: B) {}",
        "use crate::Exported;",
        "use crate::c::B;",
        "use crate::b::Generated;",
        "impl From<u8> for crate::b::B {}",
        "fn f() { use crate::b::B; }",
        "fn f() { println!(\"{}\", g(S { field: crate::b::B::new() })) }",
        "mod inner { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert!(closes_circle(text), "{text}");
    }
}

#[test]
fn tests_comments_and_other_crates_are_no_dependency() {
    for text in [
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod in_a_file_that_is_not_read;",
        "#[cfg(any(test, fuzzing))] fn f(_: crate::b::B) {}",
        "/// See [`crate::b::B`].\nconst TEXT: &str = \"crate::b::B\";",
        "use other::b::B;",
        "use anyhow::anyhow; fn f() { anyhow!(b) }",
        "use crate::c::Write;",
        "fn f(b: u8) -> u8 { b }",
    ] {
        assert!(!closes_circle(text), "{text}");
    }
}

#[test]
fn a_circle_is_shown_once_as_a_path_of_files() {
    let circles = circles_in(&[
        ("lib.rs", "mod a; mod b; mod outside;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b/mod.rs", "mod c; pub struct B(c::C);"),
        ("b/c.rs", "use crate::a::A; pub struct C(Box<A>);"),
        ("outside.rs", "use crate::a::A;"),
    ]);
    let expected =
        "circle: a.rs\n  -> b/mod.rs (crate::b::B)\n  -> b/c.rs (c::C)\n  -> a.rs (crate::a::A)";
    assert_eq!(circles, [expected]);
}

#[test]
fn of_circles_that_share_a_file_only_the_shortest_is_shown() {
    let circles = circles_in(&[
        ("lib.rs", "mod a; mod b; mod c; mod d; mod e;"),
        ("a.rs", "use crate::b::B;"),
        ("b.rs", "use crate::c::C;"),
        ("c.rs", "use crate::{a::A, b::B};"),
        ("d.rs", "use crate::e::E;"),
        ("e.rs", "use crate::d::D;"),
    ]);
    assert_eq!(
        circles,
        [
            "circle: b.rs\n  -> c.rs (crate::c::C)\n  -> b.rs (crate::b::B)",
            "circle: d.rs\n  -> e.rs (crate::e::E)\n  -> d.rs (crate::d::D)",
        ]
    );
}

#[test]
fn a_child_may_use_what_its_parent_defines_but_a_re_export_hides_nothing() {
    let count_circles = |import: &str| {
        let root = "mod a; mod b; pub use self::a::a; pub struct Parent(b::B);\
                    mod inline { pub struct Inline; }";
        let second = format!("{import} pub struct B;");
        let first = "pub fn a(_: super::b::B) {}";
        circles_in(&[("lib.rs", root), ("a.rs", first), ("b.rs", &second)]).len()
    };
    assert_eq!(count_circles("use super::Parent;"), 0);
    assert_eq!(count_circles("use super::inline::Inline;"), 0);
    assert_eq!(count_circles("use super::a;"), 1);
}

#[test]
fn a_layer_uses_only_later_ones() {
    let layers = "A layer uses only\nthose after it: `top`; `left`,\n`right`; `base`. See `new`.";
    let modules = crate_of(&[
        ("lib.rs", "mod top; mod left; mod right; mod base; mod new; use top::Top;"),
        ("top.rs", "pub use crate::base::Base; pub struct Top(crate::left::Left);"),
        ("left.rs", "pub struct Left(crate::right::Right, crate::base::Base);"),
        ("right.rs", "pub struct Right(crate::top::Base);"),
        ("base.rs", "pub struct Base(crate::top::Top);"),
        ("new.rs", ""),
    ]);
    assert_eq!(
        Layers::parse(layers).unwrap().violations(&modules.unwrap()),
        [
            "layer: `new` is not among the layers in ARCHITECTURE.md",
            "layer: base.rs uses crate::top::Top, but `top` does not come after `base`",
            "layer: left.rs uses crate::right::Right, but `right` does not come after `left`",
            "layer: right.rs uses crate::top::Base, but `top` does not come after `right`",
        ]
    );
}

#[test]
fn input_that_cannot_be_checked_is_an_error() {
    let error = |files| crate_of(files).err().unwrap().to_string();
    assert_eq!(error(&[("lib.rs", "mod a;")]), "cannot read a.rs");
    assert_eq!(error(&[("lib.rs", "mod a;"), ("a.rs", "fn")]), "cannot parse a.rs");
    assert!(Layers::parse("There are no layers.").is_err());
}
