//! The flame graph, which is the same in a page and in an SVG file.

use crate::harness::*;

const PROGRAM: &str = "
import http.server, select, threading, time
def nap(seconds): time.sleep(seconds)
class Shop:
    def checkout(self): nap(0.3); nap(0.1)
    def browse(self): nap(0.1)
    def serve(self): self.checkout(); self.browse()
threading.Thread(target=select.select, args=([], [], [], 0.6)).start()
threading.Thread(target=Shop().serve).start()
";

#[test]
fn host_only_it_opens_on_own_code_and_is_explored_by_keyboard() {
    needs_root!(alone);
    let folder = Folder::new();
    let [program, page, picture] = ["shop.py", "out.html", "out.svg"].map(|name| folder.join(name));
    std::fs::write(&program, PROGRAM).unwrap();
    finish(&mut tracer(&format!("run -c offcpu -o {page} -o {picture} -- {PYTHON} {program}")))
        .success();
    for path in [page, picture] {
        let mut page = Page::open(&path);
        let share = |page: &mut Page| {
            let status = page.text(".status");
            status
                .split([' ', '%'])
                .nth(if status.starts_with("Matched") { 3 } else { 2 })
                .unwrap()
                .parse::<f64>()
                .unwrap()
        };
        // The third row is in view, and has no frame of the library that has started the thread.
        assert_eq!(
            page.evaluate("document.querySelector('canvas').getBoundingClientRect().y < 400"),
            true
        );
        page.focus("canvas", "");
        page.press(&["ArrowDown", "ArrowDown"]);
        page.shows(".status", &[" ms, ", "Shop.serve ("]);
        assert!(share(&mut page) > 90.0);
        page.press(&["ArrowDown", "ArrowRight"]);
        page.shows(".status", &["Shop.browse ("]);
        let whole = page.picture("canvas");
        page.press(&["Enter"]);
        assert!(page.picture("canvas") != whole);

        for query in ["SHOP.CHECKOUT (shop.py:", "^shop.che.*out"] {
            page.fill("input", query);
            assert!((70.0..85.0).contains(&share(&mut page)), "{query}");
        }
        page.fill("input", "sys_p?select");
        page.shows(".status", &["left out"]);
        page.focus("label:last-of-type input", "");
        page.press(&[" "]);
        page.shows(".status", &["Matched 60"]);
        page.press(&[" "]);

        page.click("label", "Reversed");
        page.focus("canvas", "");
        page.press(&["ArrowDown"]);
        page.shows(".status", &[": nap ("]);
        page.press(&["ArrowDown"]);
        page.shows(".status", &[": Shop.checkout ("]);
        page.turn_into_dark_phone();
        assert_eq!(page.complaints, [""; 0]);
    }
}
