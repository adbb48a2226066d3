//! A minimal WebDriver client for Chromium.

use serde_json::{Value, json};

use crate::support::{
    http::Client,
    process::{Daemon, free_port},
    wait_until,
    workdir::Workdir,
};

pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';
pub const CONTROL: char = '\u{e009}';

/// A WebDriver session in headless Chromium.
pub struct Browser {
    session: Client,
    _driver: Daemon,
}

impl Browser {
    pub fn start(dir: &Workdir) -> Self {
        let port = free_port();
        let driver = Daemon::start(
            &mut dir.build_command("chromedriver", &format!("--port={port}")),
            &dir.path("chromedriver.log"),
        );
        let mut session = Client::new(format!("http://127.0.0.1:{port}"), "");
        wait_until("chromedriver is ready", || {
            session.get("/status").is_success()
        });
        let chromium_flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --lang=en-US --remote-debugging-pipe";
        let root_flag =
            (dir.run_program("id", "-u").assert_success() == "0\n").then_some("--no-sandbox");
        let arguments: Vec<_> = chromium_flags.split_whitespace().chain(root_flag).collect();
        let capabilities = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}});
        let created = session
            .send_json(
                "POST",
                "/session",
                &json!({"capabilities": {"alwaysMatch": capabilities}}),
            )
            .assert_success()
            .parse_json();
        session.base_url += &format!(
            "/session/{}",
            created["value"]["sessionId"].as_str().unwrap()
        );
        Self {
            session,
            _driver: driver,
        }
    }

    pub fn send_command(&self, path: &str, body: Value) -> Value {
        self.session
            .send_json("POST", path, &body)
            .assert_success()
            .parse_json()["value"]
            .take()
    }

    pub fn evaluate_script(&self, expression: &str) -> Value {
        self.send_command(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    pub fn open_url(&self, url: &str) {
        self.send_command("/url", json!({"url": url}));
    }

    pub fn send_devtools_command(&self, command: &str, params: Value) -> Value {
        self.send_command(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": params}),
        )
    }

    /// Returns the text of each element that matches `selector`, with its whitespace collapsed.
    pub fn read_texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            r"[...document.querySelectorAll({})].map(it => (it.value ?? it.innerText).replace(/\s+/g, ' ').trim())",
            json!(selector)
        );
        serde_json::from_value(self.evaluate_script(&script)).unwrap()
    }

    pub fn set_screen_width(&self, width: u32) {
        let screen = json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": true});
        self.send_devtools_command("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Counts the pages, cells and snippets that are wider than the screen or than their content box.
    pub fn count_overflows(&self) -> Value {
        self.evaluate_script(
            "[...document.querySelectorAll('html, td, textarea')].filter(it => \
             it.getBoundingClientRect().right > screen.width || it.scrollWidth > it.clientWidth).length",
        )
    }

    /// Counts the ordered pairs of chart labels whose boxes intersect.
    pub fn count_label_collisions(&self) -> Value {
        self.evaluate_script(
            "(boxes => boxes.flatMap(a => boxes.filter(b => a !== b && a.left < b.right && b.left < a.right && \
             a.top < b.bottom && b.top < a.bottom)).length)([...document.querySelectorAll('svg text')] \
             .map(it => it.getBoundingClientRect()).filter(box => box.width > 0))",
        )
    }

    /// Returns the WebDriver path of the first element that matches `selector`.
    fn find_element(&self, selector: &str) -> String {
        let element_reference = self.send_command(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = element_reference
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap();
        format!("/element/{}", id.as_str().unwrap())
    }

    pub fn click_element(&self, selector: &str) {
        self.send_command(&format!("{}/click", self.find_element(selector)), json!({}));
    }

    pub fn fill_field(&self, field: &str, keys: &str) {
        let element = self.find_element(&format!("[name={field}]"));
        self.send_command(&format!("{element}/clear"), json!({}));
        self.send_command(&format!("{element}/value"), json!({"text": keys}));
    }

    /// Presses `keys` simultaneously in the focused element.
    pub fn press_keys(&self, keys: &[char]) {
        let down = keys
            .iter()
            .map(|key| json!({"type": "keyDown", "value": key}));
        let up = keys
            .iter()
            .map(|key| json!({"type": "keyUp", "value": key}));
        let actions: Vec<_> = down.chain(up).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": actions});
        self.send_command("/actions", json!({"actions": [keyboard]}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session.send("DELETE", "", ());
    }
}
