use proptest::prelude::*;

use super::*;
use crate::collectors::requests::shapes::paths::merge_crowded;

fn get(namer: &mut Namer, target: &str) -> Arc<str> {
    namer.http(Protocol::Http, b"GET", target.as_bytes())
}

#[test]
fn a_target_keeps_only_the_words_of_its_path() {
    let mut namer = Namer::new(vec![Route::parse("/users/{name}/cart").unwrap()]);
    for (target, name) in [
        ("/", "GET /"),
        ("/api/v1/orders/17/?key=hunter", "GET /api/v1/orders/{id}/"),
        ("/a;session=hunter/b#hunter", "GET /a/b"),
        ("http://ann:hunter@hunter:80/a?b=/hunter", "GET /a"),
        ("http://hunter?a=/hunter", "GET /"),
        ("//hunter/a", "GET //{id}/a"),
        ("hunter:443", "GET"),
        ("*", "GET *"),
        ("/users/hunter/cart;a?b", "GET /users/{name}/cart"),
        ("/users/17/cart", "GET /users/{name}/cart"),
    ] {
        assert_eq!(&*get(&mut namer, target), name);
    }
    assert!(Arc::ptr_eq(&get(&mut namer, "/a/1"), &get(&mut namer, "/a/2")));
    assert_eq!(get(&mut namer, &"/word".repeat(500)).len(), MAX_NAME_BYTES);
}

#[test]
fn a_position_with_many_values_becomes_an_id_but_a_method_does_not() {
    let mut namer = Namer::new(Vec::new());
    let mut names = |prefix: &str| -> Vec<_> {
        (0..80).map(|number| get(&mut namer, &format!("{prefix}/u{number}/cart"))).collect()
    };
    let users = names("/users");
    assert_eq!([&*users[49], &*users[50]], ["GET /users/u49/cart", "GET /users/{id}/cart"]);
    let methods = names("/shop.Cart");
    assert_eq!(&*methods[79], "GET /shop.Cart/u79/cart");
    assert_eq!(&*get(&mut namer, "/users/u1"), "GET /users/{id}");
    let merged = merge_crowded(users.iter().chain(&methods).map(|name| &**name));
    assert_eq!((merged.len(), &*merged["GET /users/u0/cart"]), (50, "GET /users/{id}/cart"));
}

#[test]
fn each_protocol_has_a_bounded_number_of_names() {
    let mut namer = Namer::new(Vec::new());
    let names: HashSet<_> = (0..1600)
        .map(|number| get(&mut namer, &format!("/x{}/y{}", number / 40, number % 40)))
        .collect();
    assert!(names.len() == MAX_NAMES + 1 && names.contains(OTHER));
    assert_eq!(&*namer.fixed(Protocol::Redis, "GET"), "GET");
}

const POSTGRES: &[(&str, &str)] = &[
    ("SELECT *\n  FROM orders WHERE id = 17;", "SELECT * FROM orders WHERE id = ?"),
    ("select a-1, b + -2.5e3 from t1 where c=$1", "select a-?, b + ? from t1 where c=?"),
    ("/* hunter /* hunter */ hunter */ SELECT 1 -- hunter", "SELECT ?"),
    ("SELECT $$hunter$$ || $a$ $$hunter $a$ || E'\\' hunter'", "SELECT ? || ? || ?"),
    ("SELECT x'ab', U&'hunter', N'hunter', 0xab, 0b1, 1_0, 'a''hunter', true", "SELECT ?"),
    ("SELECT \"A b\"::text WHERE c IS NOT NULL", "SELECT \"A b\"::text WHERE c IS NOT NULL"),
    ("DELETE FROM t WHERE a IN (1,-2, 'hunter')", "DELETE FROM t WHERE a IN (?)"),
    ("INSERT INTO t VALUES (1, now()), (NULL, now())", "INSERT INTO t VALUES (?, now())"),
    ("ALTER ROLE a PASSWORD 'hunter'", "ALTER ROLE a PASSWORD ?"),
    ("ALTER ROLE a PASSWORD \"hunter\"", "ALTER ROLE a PASSWORD ?"),
    ("SAVEPOINT s140213_x1", "SAVEPOINT s?_x1"),
    ("SELECT 'a\\' hunter', 'b\\' hunter'", "SELECT ? …"),
    ("COPY t FROM STDIN;\nhunter\n\\.", "COPY t FROM STDIN?"),
    ("hunter hunter", "[unknown statement]"),
    (";", "[empty]"),
];

const MYSQL: &[(&str, &str)] = &[
    ("SELECT `a` FROM t WHERE b = \"hunter\" # hunter", "SELECT `a` FROM t WHERE b = ?"),
    ("SELECT /*!50000 hunter */ /*+ hunter */ 0xab, 0b1, b'1', ?", "SELECT ?"),
    ("SELECT @@version, _utf8'hunter'", "SELECT @@version, _utf8?"),
    ("CREATE USER 'hunter'@'%' IDENTIFIED BY hunter", "CREATE USER ?@? IDENTIFIED BY ?"),
    ("SELECT 'a\\', 'hunter\\', 'hunter'", "SELECT ? …"),
];

fn statements() -> impl Iterator<Item = (Dialect, &'static str, &'static str)> {
    let of = |dialect, cases: &'static [(&str, &str)]| {
        cases.iter().map(move |&(text, shape)| (dialect, text, shape))
    };
    of(Dialect::Postgres, POSTGRES).chain(of(Dialect::Mysql, MYSQL))
}

#[test]
fn a_statement_keeps_only_its_words() {
    let mut namer = Namer::new(Vec::new());
    let names = statements().map(|(dialect, text, _)| namer.sql(dialect, text.as_bytes(), false));
    let names: Vec<_> = names.map(|name| name.unwrap().to_string()).collect();
    assert_eq!(names, statements().map(|case| case.2).collect::<Vec<_>>());
}

#[test]
fn a_statement_that_is_cut_anywhere_shows_no_data() {
    let mut namer = Namer::new(Vec::new());
    for (dialect, text, _) in statements() {
        for length in 0..text.len() {
            let name = namer.sql(dialect, &text.as_bytes()[..length], true).unwrap_or_default();
            assert!(!name.contains("hu"), "{name}");
        }
    }
}

#[test]
fn long_inserts_have_one_name() {
    let mut namer = Namer::new(Vec::new());
    for width in 1..20 {
        let rows = vec![format!("(1, '{:width$}')", ""); 300].join(", ");
        let name = namer.sql(Dialect::Mysql, format!("INSERT t VALUES {rows}").as_bytes(), false);
        assert_eq!(name.as_deref(), Some("INSERT t VALUES (?) …"));
    }
}

#[test]
fn statements_that_differ_only_in_data_are_tokenised_once() {
    let mut namer = Namer::new(Vec::new());
    for text in ["DO f(1, 'a') /* a */", "DO f(345, 'b') /* b */", "DO `'a'`", "DO `'b'`"] {
        namer.sql(Dialect::Mysql, text.as_bytes(), false);
    }
    assert_eq!(namer.statements.len(), 3);
}

/// What could be taken for the end of a literal, or the start of something else.
const PARTS: &[&str] =
    &["hunter", "''", "\"", "`", "$$", "/*", "*/", "--", "#", "\n", " ", "\\x", ";", "\0"];

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn no_text_within_a_literal_is_shown(
        parts in prop::collection::vec(prop::sample::select(PARTS), 0..12),
        dialect in prop::sample::select(&[Dialect::Postgres, Dialect::Mysql][..]),
    ) {
        let text = format!("SELECT a = '{}' AND b", parts.concat());
        let name = Namer::new(Vec::new()).sql(dialect, text.as_bytes(), false);
        prop_assert_eq!(name.as_deref(), Some("SELECT a = ? AND b"));
    }
}
