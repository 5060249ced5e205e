"""A Slack workspace on loopback: the Web API, Socket Mode, and members who press buttons."""

import hashlib
import hmac
import html
import json
import secrets
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from websockets.sync.server import serve

from tests.slack import limits
from tests.support.waiting import until

TEAM, BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "T0OURS", "xoxb-stand-in", "xapp-stand-in", "stand-in-secret"
NEEDS = {"chat": "chat:write", "users.info": "users:read", "users.lookupByEmail": "users:read.email"}
BURST = 8  # A channel takes a message a second, and allows a short burst.


class Refused(Exception):
    pass


class Surface(dict):
    """A message or a view, as its reader sees it."""

    @property
    def words(self):
        texts = (part for part in limits.parts(self["blocks"]) if isinstance(part.get("text"), str))
        return html.unescape("\n".join(part["text"] for part in texts))

    @property
    def buttons(self):
        return {
            part["action_id"]: part for part in limits.parts(self["blocks"]) if part.get("type") == "button"
        }

    @property
    def inputs(self):
        return {block["label"]["text"]: block for block in self["blocks"] if block["type"] == "input"}


class Slack(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/"
        self.sockets = serve(self._keep_socket, "127.0.0.1", 0)
        self.open_sockets, self.acknowledgements = [], {}
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        threading.Thread(target=self.sockets.serve_forever, daemon=True).start()

    def reset(self):
        self.members, self.messages, self.views, self.triggers = {}, [], [], {}
        self.calls, self.whispers, self.faults = [], defaultdict(list), []
        self.channels = {"#finance": "C0FINANCE"}
        self.scopes = ["chat:write", "users:read", "users:read.email"]
        self.failing = {}  # By method, or "*": an HTTP status, or one of Slack's error codes.
        self.loses_replies = False  # It takes each post, and answers with an error.
        self._free_at = defaultdict(float)

    def __exit__(self, *details):
        self.sockets.shutdown()
        self.shutdown()
        self.server_close()

    @property
    def variables(self):
        given = {"BOT_TOKEN": BOT_TOKEN, "SIGNING_SECRET": SIGNING_SECRET, "API_URL": self.url}
        return {f"SECONDKEY_SLACK_{name}": value for name, value in given.items()}

    def join(self, name, **fields):
        member = {"id": f"U{name.upper()}", "team_id": TEAM, "is_email_confirmed": True}
        self.members[name] = member | {"profile": {"email": f"{name}@example.com"}} | fields

    def sent_to(self, name):
        conversation = self.channels.get(name, f"D{name.upper()}")
        return [each for each in self.messages if each["channel"] == conversation]

    def told(self, name):
        """What only this member was shown."""
        return [each.words for each in self.whispers[f"U{name.upper()}"]]

    # What Slack sends

    def click(self, name, message, action_id, **changes):
        button = message.buttons.get(action_id) or next(iter(message.buttons.values()))
        action = {
            "type": "button",
            "action_id": action_id,
            "value": button["value"],
            "action_ts": str(time.time()),
        }
        where = {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]}
        about = {"container": where, "channel": {"id": message["channel"]}, "actions": [action]}
        return self._payload("block_actions", name) | about | changes

    def submission(self, name, view, typed):
        """`typed` is by the start of an input's label. The other inputs keep what they had."""
        values = {}
        for label, block in view.inputs.items():
            given = next((value for start, value in typed.items() if label.startswith(start)), None)
            values[block["block_id"]] = {block["element"]["action_id"]: _state(block["element"], given)}
        return self._payload("view_submission", name) | {"view": view | {"state": {"values": values}}}

    def _payload(self, kind, name):
        self.triggers[trigger := secrets.token_hex()] = time.time()
        user = {key: self.members[name][key] for key in ("id", "team_id")}
        return {"type": kind, "team": {"id": TEAM}, "user": user, "trigger_id": trigger}

    def over_the_socket(self, payload, attempt=0):
        """Returns the acknowledgement."""
        envelope = {"envelope_id": secrets.token_hex(), "type": "interactive", "retry_attempt": attempt}
        until(lambda: self.open_sockets)[-1].send(json.dumps(envelope | {"payload": payload}))
        return until(lambda: self.acknowledgements.get(envelope["envelope_id"]))

    def renew_the_socket(self):
        """As Slack does every few hours."""
        (old := until(lambda: self.open_sockets)[-1]).send(json.dumps({"type": "disconnect"}))
        until(lambda: set(self.open_sockets) - {old})

    def _keep_socket(self, socket):
        socket.send(json.dumps({"type": "hello"}))
        self.open_sockets.append(socket)
        try:
            for message in map(json.loads, socket):
                self.acknowledgements[message["envelope_id"]] = message
        except Exception:
            """A server that is killed says no goodbye."""
        self.open_sockets.remove(socket)

    # The Web API

    def answer(self, method, token, given):
        self.calls.append(method)
        if failure := self.failing.get(method, self.failing.get("*")):
            raise Refused(failure)
        if token != (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN):
            raise Refused("invalid_auth")
        if (scope := NEEDS.get(method, NEEDS.get(method.split(".")[0]))) and scope not in self.scopes:
            raise Refused("missing_scope", scope)
        if fault := "blocks" in given and limits.fault_in_message(given["blocks"]):
            self.faults.append((fault, given))
            raise Refused(fault)
        return getattr(self, method.replace(".", "_"))(given)

    def auth_test(self, given):
        return {"team_id": TEAM, "user_id": "UBOT"}

    def apps_connections_open(self, given):
        return {"url": f"ws://127.0.0.1:{self.sockets.socket.getsockname()[1]}/link"}

    def users_info(self, given):
        return self._member(lambda member: member["id"] == given["user"], "user_not_found")

    def users_lookupByEmail(self, given):
        wanted = given["email"].lower()
        return self._member(
            lambda member: member["profile"].get("email", "").lower() == wanted, "users_not_found"
        )

    def _member(self, test, error):
        if member := next(filter(test, self.members.values()), None):
            return {"user": member}
        raise Refused(error)

    def chat_postMessage(self, given):
        to = given["channel"]
        if not (conversation := f"D{to[1:]}" if to.startswith("U") else self.channels.get(to)):
            raise Refused("channel_not_found")
        if self._free_at[conversation] > time.time() + BURST:
            raise Refused(429)
        self._free_at[conversation] = max(self._free_at[conversation], time.time()) + 1
        where = {"channel": conversation, "ts": f"1700000000.{len(self.calls):06}{secrets.randbelow(1000)}"}
        self.messages.append(Surface(given | where))
        if self.loses_replies:
            raise Refused(504)
        return where

    def chat_update(self, given):
        self._message(given).update(given)
        return {key: given[key] for key in ("channel", "ts")}

    def chat_delete(self, given):
        self.messages.remove(self._message(given))
        return {}

    def _message(self, given):
        for message in self.messages:
            if (message["channel"], message["ts"]) == (given["channel"], given["ts"]):
                return message
        raise Refused("message_not_found")

    def chat_postEphemeral(self, given):
        self.whispers[given["user"]].append(Surface(given))
        return {}

    def views_open(self, given):
        if time.time() - self.triggers.pop(given["trigger_id"], 0) > 3:
            raise Refused("expired_trigger_id")
        if fault := limits.fault_in_view(given["view"]):
            self.faults.append((fault, given))
            raise Refused(fault)
        self.views.append(Surface(given["view"] | {"id": f"V{len(self.views)}"}))
        return {"view": self.views[-1]}


def _state(element, given):
    options = {each["text"]["text"]: each for each in element.get("options", [])}
    match element["type"]:
        case "plain_text_input":
            state = {"value": (element.get("initial_value", "") if given is None else given).strip() or None}
        case "datetimepicker":
            state = {"selected_date_time": given}
        case "multi_static_select":
            state = {"selected_options": [options[each] for each in given or []]}
        case _:
            state = {"selected_option": element.get("initial_option") if given is None else options[given]}
    return {"type": element["type"], **state}


def signed(payload, *, secret=SIGNING_SECRET, age=0):
    """The body and the headers of the request in which Slack sends this."""
    body, when = urlencode({"payload": json.dumps(payload)}), str(int(time.time() - age))
    signature = hmac.new(secret.encode(), f"v0:{when}:{body}".encode(), hashlib.sha256).hexdigest()
    return body, {
        "Content-Type": "application/x-www-form-urlencoded",
        "X-Slack-Request-Timestamp": when,
        "X-Slack-Signature": f"v0={signature}",
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        given = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        token, status = self.headers.get("Authorization", "").removeprefix("Bearer "), 200
        try:
            reply = json.dumps(
                {"ok": True} | self.server.answer(self.path.removeprefix("/api/"), token, given)
            )
        except Refused as refusal:
            error, *needed = refusal.args
            if isinstance(error, int):
                status, error = error, "ratelimited"
            reply = json.dumps({"ok": False, "error": error, **({"needed": needed[0]} if needed else {})})
            reply = "<html>Something went wrong</html>" if status >= 500 else reply
        self.send_response(status)
        self.send_header("Content-Length", len(reply.encode()))
        self.send_header("x-oauth-scopes", ",".join(self.server.scopes))
        if status == 429:
            self.send_header("retry-after", 30)
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *details):
        pass
