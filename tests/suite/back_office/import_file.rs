//! `import --file`.

use std::fs::File;

use serde_json::json;

use super::import_file;
use crate::support::{Shop, run, scratch};

fn cart_line(user: &str) -> String {
    json!({"user_id": user, "items": [{"product_id": "crème", "quantity": 2}]}).to_string()
}

#[tokio::test]
async fn it_takes_what_get_gives() {
    let (old, new) = tokio::join!(Shop::open(&[]), Shop::open(&[]));
    let wrap = json!({"product_id": "wrap", "metadata": {"note": "For Bob"}});
    old.add_item("ada", json!({"product_id": "shirt", "attributes": {"size": "M"}, "add_ons": [wrap]})).await.ok();
    old.add_item("ada", json!({"product_id": "mug", "add_ons": [wrap]})).await.ok();
    old.add_item("ada", json!({"product_id": "vase", "list": "saved"})).await.ok();
    let cart = old.set_metadata("ada", json!({"coupon": "WINTER10"})).await.body;
    let never_seen = old.cart("bob").await.body;

    assert!(import_file(&new, format!("{cart}\n{never_seen}\n"), &[]).await.ok().starts_with("Carts imported: 1."));

    new.reload().await;
    let imported = new.cart("ada").await.body;
    assert_eq!((&imported["items"], &imported["metadata"]), (&cart["items"], &cart["metadata"]));
    assert_eq!(new.db.count("cartback_carts").await, 1);
}

#[tokio::test]
async fn the_manuals_example_comes_through_standard_input() {
    let shop = Shop::open(&[]).await;
    let example = include_str!("../../../docs/import.md").split("```jsonl\n").nth(1).unwrap().split("```").next();
    let folder = scratch();
    let path = folder.path().join("carts");
    std::fs::write(&path, example.unwrap()).unwrap();
    let mut import = shop.command(&["import", "--file", "-"]);
    import.stdin(File::open(path).unwrap());

    assert!(run(import).await.ok().starts_with("Carts imported: 3."));

    shop.assert_lasting("bob", "kettle=1 kettle/wrap=1").await;
    assert_eq!(shop.list("42", "saved").await.lines(), "vase=1");
    let idle = shop.send("GET /v1/admin/carts?idle_for=30d").await.body["carts"].clone();
    assert_eq!([&idle[0]["user_id"], &idle[0]["updated_at"]], ["ada", "2024-05-01T10:00:00Z"]);
}

#[tokio::test]
async fn a_byte_order_mark_crlf_and_blank_lines_change_nothing() {
    let shop = Shop::open(&[]).await;
    let text = |first, second| format!("\u{feff}{}\r\n\r\n \t\r\n{}", cart_line(first), cart_line(second));
    let utf_16: Vec<u8> = text("c", "d").encode_utf16().flat_map(u16::to_le_bytes).collect();

    for content in [text("a", "b").into_bytes(), utf_16] {
        assert!(import_file(&shop, content, &[]).await.ok().starts_with("Carts imported: 2."));
    }

    for user in ["a", "b", "c", "d"] {
        assert_eq!(shop.db.lines(user).await, "crème=2");
    }
}

#[tokio::test]
async fn a_bad_line_is_reported_with_its_number_and_leaves_its_cart_out_whole() {
    let shop = Shop::open(&[]).await;
    let good = json!({"product_id": "tea", "quantity": 1});
    let half_bad = json!({"user_id": "half", "items": [good, {"product_id": "cheese", "quantity": 0.35}]});
    let latin_1: Vec<u8> = cart_line("latin").chars().map(|character| character as u8).collect();
    let lines: [(Vec<u8>, &str); 11] = [
        (cart_line("first").into(), ""),
        (Vec::new(), ""),
        (half_bad.to_string().into(), r#"user "half": items[1].quantity: must be a whole number; count"#),
        (cart_line("cut")[..30].into(), "must be one whole cart as JSON"),
        (latin_1, "must be UTF-8"),
        (format!("[{}]", cart_line("listed")).into(), "must be one cart as a JSON object"),
        (json!({"user_id": "x", "items": [], "total": 5}).to_string().into(), "total: unknown field"),
        (vec![b'x'; 17 << 20], "it is over 16 MiB"),
        (cart_line("twice").into(), ""),
        (cart_line("twice").into(), r#"user "twice": the line before has this user too"#),
        (cart_line("last").into(), ""),
    ];
    let content = lines.each_ref().map(|(line, _)| &line[..]).join(&b'\n');

    let rehearsed = import_file(&shop, &content, &["--dry-run"]).await;
    assert_eq!((rehearsed.code, shop.db.count("cartback_carts").await), (1, 0));
    let output = import_file(&shop, &content, &[]).await;

    let summary = "imported: 2. Users who already had a cart: 0. Bad lines: 7.";
    for output in [rehearsed, output] {
        assert!(output.code == 1 && output.stdout.contains(summary), "{output:?}");
        for (number, (_, rule)) in (1..).zip(&lines).filter(|(_, (_, rule))| !rule.is_empty()) {
            assert!(output.stderr.contains(&format!("bad line {number}: {rule}")), "{rule}: {output:?}");
        }
    }
    assert_eq!(shop.db.rows::<String>("SELECT user_id FROM cartback_carts ORDER BY 1").await, ["first", "last"]);
}

#[tokio::test]
async fn a_user_who_comes_again_later_is_reported_and_a_refresh_brings_the_repair() {
    let shop = Shop::open(&[]).await;
    let line_of = |user: &str, products: &[&str]| {
        let items: Vec<_> = products.iter().map(|product| json!({"product_id": product, "quantity": 1})).collect();
        format!("{}\n", json!({"user_id": user, "items": items}))
    };
    let products = async || shop.db.rows::<String>("SELECT product_id FROM cartback_items ORDER BY 1").await;
    let content = [line_of("ada", &["tea"]), line_of("bob", &["jam"]), line_of("ada", &["mug"])].concat();

    for flags in [&["--dry-run"][..], &[], &["--refresh"]] {
        let output = import_file(&shop, content.as_bytes(), flags).await;
        let complaint = r#"bad line 3: user "ada": an earlier line has this user too"#;
        assert!(output.code == 1 && output.stderr.contains(complaint), "{flags:?}: {output:?}");
    }
    assert_eq!(products().await, ["jam", "tea"]);

    let repaired = line_of("ada", &["tea", "mug"]);
    assert_eq!(import_file(&shop, repaired.as_bytes(), &["--refresh"]).await.code, 0);
    assert_eq!(products().await, ["jam", "mug", "tea"]);
}

#[tokio::test]
async fn a_long_file_arrives_whole_and_skips_users_who_have_a_cart() {
    let shop = Shop::open(&[]).await;
    shop.set("7", "own", 1).await.ok();
    let content: String = (0..1200).map(|user| cart_line(&user.to_string()) + "\n").collect();

    let summary = import_file(&shop, content, &[]).await.ok();

    assert!(summary.starts_with("Carts imported: 1199. Users who already had a cart: 1."), "{summary}");
    assert_eq!(shop.db.count("cartback_items WHERE quantity = 2").await, 1199);
    assert!(shop.run(&["import", "--file=missing"]).await.stderr.contains("cannot open --file missing"));
    assert_eq!(shop.run(&["import"]).await.code, 2);
    assert_eq!(shop.run(&["import", "--file=-", "--query=SELECT 1"]).await.code, 2);
}
