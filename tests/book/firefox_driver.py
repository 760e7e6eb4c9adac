"""A WebDriver BiDi client for the system's Firefox. Playwright supports only its patched build."""

import json
import re
import subprocess
from contextlib import contextmanager

from websocket import create_connection

TIMEOUT_SECONDS = 120


class FirefoxSession:
    """A WebDriver BiDi session with one tab, which records uncaught JavaScript errors."""

    def __init__(self, connection, viewport):
        self._connection = connection
        self._script_errors = []
        self._send_command("session.new", capabilities={})
        self._send_command("session.subscribe", events=["log.entryAdded"])
        self._context_id = self._send_command("browsingContext.create", type="tab")["context"]
        self._send_command(
            "browsingContext.setViewport", context=self._context_id, viewport=viewport
        )

    def evaluate_script(self, url, script):
        """Load ``url``, call the async function ``script``, and return its result and errors."""
        self._script_errors.clear()
        self._send_command(
            "browsingContext.navigate", context=self._context_id, url=url, wait="complete"
        )
        response = self._send_command(
            "script.evaluate",
            expression=f"({script})().then(JSON.stringify)",
            target={"context": self._context_id},
            awaitPromise=True,
        )
        return json.loads(response["result"]["value"]), list(self._script_errors)

    def _send_command(self, method, **params):
        """Send a command and return its result, recording error events that arrive before it."""
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv()))["type"] == "event":
            log_entry = message["params"]
            if log_entry["type"] == "javascript" and log_entry["level"] == "error":
                self._script_errors.append(f"script error: {log_entry['text']}")
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def launch_firefox(executable, profile_directory, viewport):
    """Start a headless Firefox, yield a ``FirefoxSession``, and terminate the process on exit."""
    # Disabling DNS blocks Firefox's telemetry and update requests.
    (profile_directory / "user.js").write_text('user_pref("network.dns.disabled", true);')
    options = ["--headless", "--profile", profile_directory, "--remote-debugging-port", "0"]
    with subprocess.Popen([executable, *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            url_matches = (re.search(r"ws://\S+", line) for line in process.stderr)
            websocket_url = next(filter(None, url_matches))[0]
            connection = create_connection(
                f"{websocket_url}/session", timeout=TIMEOUT_SECONDS, suppress_origin=True
            )
            yield FirefoxSession(connection, viewport)
        finally:
            process.terminate()
