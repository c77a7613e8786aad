"""Drives headless Chromium over its DevTools pipe, with real clicks and keys and no network."""
import base64
import fcntl
import json
import os
import select
import subprocess

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe",
         "--disable-background-networking", "--disable-component-update", "--no-first-run",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND"]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37,
             "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40, "/": 191}


class Browser:
    """errors holds the page's exceptions and console errors, and requests what it fetched."""

    def __init__(self, program, folder):
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        theirs = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (commands, replies)]
        self._process = subprocess.Popen(
            ["bash", "-c", f'exec "$@" 3<&{theirs[0]} 4>&{theirs[1]}', "bash", program, *FLAGS,
             f"--user-data-dir={folder}"], pass_fds=theirs, env={**os.environ, "HOME": str(folder)},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for end in (commands, replies, *theirs):
            os.close(end)
        self._unread, self._last_id, self._session = b"", 0, {}
        self._loaded, self.errors, self.requests = set(), [], []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._call(f"{domain}.enable")
        self._call("Page.setLifecycleEventsEnabled", enabled=True)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], 120)[0], "the browser does not answer"
            more = os.read(self._replies, 1 << 20)
            assert more, "the browser has gone"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        method = message.get("method")
        if method in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.errors.append(message["params"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        elif method == "Page.lifecycleEvent" and message["params"]["name"] == "load":
            self._loaded.add(message["params"]["loaderId"])
        return message

    def _call(self, method, **params):
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, fragment=""):
        """Loads the page afresh, even if only the fragment differs."""
        self._load("about:blank")
        self.resize(1400, 1100)
        self.errors, self.requests = [], []
        self._load(path.resolve().as_uri() + fragment)

    def _load(self, url):
        loader = self._call("Page.navigate", url=url)["loaderId"]
        while loader not in self._loaded:  # the blank first page may load late
            self._receive()

    def reload(self):
        loaded = len(self._loaded)
        self._call("Page.reload")
        while len(self._loaded) == loaded:
            self._receive()
        self.requests.pop()

    def back(self):
        self.evaluate("""new Promise(done => {
            addEventListener("popstate", () => done(), {once: true});
            history.back();
        })""")

    def resize(self, width, height):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                   deviceScaleFactor=1, mobile=False)
        # The page hears of the new size before it draws the next frame.
        self.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")

    def evaluate(self, expression):
        result = self._call("Runtime.evaluate", expression=expression, returnByValue=True,
                            awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def each(self, selector, expression="item.textContent"):
        """Evaluates the expression for each item that the CSS selector finds."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(item => {expression})")

    def click(self, selector, text=""):
        """Clicks the middle of the first item whose text ends so."""
        x, y = self.evaluate(f"""(() => {{
            const item = [...document.querySelectorAll({json.dumps(selector)})]
                .find(item => item.textContent.endsWith({json.dumps(text)}));
            item.scrollIntoView({{block: "center"}});
            const box = item.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()""")
        for kind in ("mousePressed", "mouseReleased"):
            self._call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def type(self, text):
        self.press(*text)

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            code = KEY_CODES.get(key) or (ord(key.upper()) if key.isalnum() or key == " " else 0)
            self._call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text,
                       windowsVirtualKeyCode=code)
            self._call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def close(self):
        os.close(self._commands)  # Chromium quits when its pipe ends
        try:
            self._process.wait(30)
        finally:
            self._process.kill()
            os.close(self._replies)
