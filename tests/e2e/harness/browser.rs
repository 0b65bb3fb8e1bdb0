//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{Folder, command, eventually};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --remote-debugging-pipe --window-size=1300,1000";

pub struct Page {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    requests: u64,
    /// Uncaught exceptions, and requests for anything but the page.
    pub complaints: Vec<String>,
    _profile: Folder,
}

impl Page {
    pub fn open(path: &str) -> Self {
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
            complaints: Vec::new(),
            _profile: profile,
        };

        let target =
            page.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        page.session = page.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        page.call("Runtime.enable", json!({}));
        page.call("Network.enable", json!({}));
        page.call("Page.navigate", json!({"url": format!("file://{path}")}));
        eventually("the page to load", || {
            page.evaluate("location.protocol + document.readyState") == "file:complete"
        });
        page
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.requests += 1;
        let mut request = json!({"id": self.requests, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        write!(self.chromium.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            assert!(self.replies.read_until(0, &mut bytes).unwrap() > 0, "Chromium has exited");
            let mut reply: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            let url = reply["params"]["request"]["url"].as_str().unwrap_or("file:");
            if reply["method"] == "Runtime.exceptionThrown"
                || !(url.starts_with("file:") || url.starts_with("data:"))
            {
                self.complaints.push(reply["params"].to_string());
            }
            if reply["id"] == self.requests {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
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

    /// Clicks with the mouse, in the middle of the element that `script` gives.
    pub fn click(&mut self, script: &str) {
        let place = self.evaluate(&format!(
            "{{ const it = {script}; it.scrollIntoView({{block: 'center'}});
                const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // Chromium exits when its pipe closes.
        drop(self.chromium.stdin.take());
        let _ = self.chromium.wait();
    }
}
