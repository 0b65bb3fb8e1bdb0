//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Folder, command, patience};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --remote-debugging-pipe --window-size=1300,1000";

pub struct Page {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    requests: u64,
    /// The start of the addresses that it may ask for.
    origin: String,
    /// Uncaught exceptions, and requests for anything but the page.
    pub complaints: Vec<String>,
    _profile: Folder,
}

impl Page {
    /// Opens a file.
    pub fn open(path: &str) -> Self {
        let mut page = Self::blank("file://");
        page.go_to(path);
        page
    }

    /// Starts a browser that gives a daemon this token.
    pub fn of_daemon(address: &str, token: &str) -> Self {
        let mut page = Self::blank(&format!("http://{address}"));
        let headers = json!({"Authorization": format!("Bearer {token}")});
        page.call("Network.setExtraHTTPHeaders", json!({"headers": headers}));
        page
    }

    fn blank(origin: &str) -> Self {
        let profile = Folder::new();
        let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        let line = format!(
            "exec chromium {FLAGS} {sandbox} --user-data-dir={} 3<&0 4>&1 >/dev/null 2>&1",
            profile.path()
        );
        let mut chromium = command("sh", "-c")
            .arg(line)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut page = Self {
            chromium,
            replies,
            session: Value::Null,
            requests: 0,
            origin: origin.into(),
            complaints: Vec::new(),
            _profile: profile,
        };

        let target =
            page.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        page.session = page.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        page.call("Runtime.enable", json!({}));
        page.call("Network.enable", json!({}));
        page.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        page
    }

    /// Loads a path under its origin, and waits until that has been drawn.
    pub fn go_to(&mut self, path: &str) {
        self.call("Page.navigate", json!({"url": format!("{}{path}", self.origin)}));
        self.await_page("location.protocol != 'about:'");
    }

    /// Waits until a page for which a condition holds has been loaded and drawn.
    pub fn await_page(&mut self, condition: &str) {
        let script = format!("document.readyState == 'complete' && Boolean({condition})");
        let began = Instant::now();
        // It fails if the page is replaced meanwhile.
        while self.send("Runtime.evaluate", json!({"expression": script}))["result"]["result"]["value"]
            != true
        {
            let state = "location.href + ' ' + document.body.innerText";
            assert!(began.elapsed() < patience(), "no {condition} at {}", self.evaluate(state));
            std::thread::sleep(Duration::from_millis(5));
        }
        self.settle();
    }

    fn settle(&mut self) {
        let script =
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))";
        self.send("Runtime.evaluate", json!({"expression": script, "awaitPromise": true}));
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut reply = self.send(method, parameters);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn send(&mut self, method: &str, parameters: Value) -> Value {
        self.requests += 1;
        let mut request = json!({"id": self.requests, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        write!(self.chromium.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            assert!(self.replies.read_until(0, &mut bytes).unwrap() > 0, "Chromium has exited");
            let reply: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            let url = reply["params"]["request"]["url"].as_str().unwrap_or("data:");
            if reply["method"] == "Runtime.exceptionThrown"
                || !(url.starts_with(&self.origin) || url.starts_with("data:"))
            {
                self.complaints.push(reply["params"].to_string());
            }
            if reply["id"] == self.requests {
                return reply;
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut reply = self.call(
            "Runtime.evaluate",
            json!({"expression": script, "returnByValue": true, "awaitPromise": true}),
        );
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// Returns the text of the first element that a selector matches.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?}).textContent"));
        text.as_str().unwrap().into()
    }

    /// Asserts that this text has all of these parts.
    #[track_caller]
    pub fn shows(&mut self, selector: &str, parts: &[&str]) {
        let text = self.text(selector);
        for part in parts {
            assert!(text.contains(part), "{part:?} is not in {selector}: {text:.3000}");
        }
    }

    /// Returns how many elements a selector matches.
    pub fn count(&mut self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    /// Returns what a canvas has on it.
    pub fn picture(&mut self, selector: &str) -> Value {
        self.evaluate(&format!("document.querySelector({selector:?}).toDataURL()"))
    }

    /// Gives the keyboard to the first element that a selector matches and that has this text.
    pub fn focus(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("{}.focus()", element(selector, text)));
    }

    /// Presses keys, each of which is a character or a name such as `ArrowUp`.
    pub fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let text = if key == "Enter" {
                "\r"
            } else if key.len() == 1 {
                key
            } else {
                ""
            };
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": "keyDown", "key": key, "text": text}),
            );
            self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
        }
        self.settle();
    }

    /// Replaces the text of a field.
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.focus(selector, "");
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Clicks with the mouse, in the middle of the first element that a selector matches and that has
    /// this text.
    pub fn click(&mut self, selector: &str, text: &str) {
        self.drag_in(&element(selector, text), [0.5, 0.5]);
    }

    /// Drags the mouse across an element, between two shares of its width.
    pub fn drag(&mut self, selector: &str, shares: [f64; 2]) {
        self.drag_in(&element(selector, ""), shares);
    }

    fn drag_in(&mut self, element: &str, [from, to]: [f64; 2]) {
        let script = format!(
            "{{ const element = {element}; element.scrollIntoView({{block: 'center'}});
                const box = element.getClientRects()[0]; [box.x, box.width, box.y + box.height / 2] }}"
        );
        let [left, width, y] = serde_json::from_value::<[f64; 3]>(self.evaluate(&script)).unwrap();
        for (kind, share) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let x = left + share * width;
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
        self.settle();
    }

    /// Makes the window that of a phone with dark colours. Asserts that the page still fits into it.
    #[track_caller]
    pub fn turn_into_dark_phone(&mut self) {
        let size = json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.use_dark_colours();
        let excess = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(self.evaluate(excess), 0);
    }

    /// Changes the system's colour scheme.
    pub fn use_dark_colours(&mut self) {
        let dark = json!({"name": "prefers-color-scheme", "value": "dark"});
        self.call("Emulation.setEmulatedMedia", json!({"features": [dark]}));
        self.settle();
    }
}

fn element(selector: &str, text: &str) -> String {
    format!(
        "[...document.querySelectorAll({selector:?})].find(one => one.textContent.includes({text:?}))"
    )
}

impl Drop for Page {
    fn drop(&mut self) {
        // Chromium exits when its pipe closes.
        drop(self.chromium.stdin.take());
        let _ = self.chromium.wait();
    }
}
