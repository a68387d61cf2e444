"""LangChain messages and content blocks to and from ACP's. No I/O."""

import base64
import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)

from ..errors import ACPAgentCapabilityError, ACPPromptError
from ..protocol.scrubbing import valid_unicode
from ..protocol.values import JSONObject, as_object, as_text, digest, text_block

_DATA_URL = re.compile(r"data:([^,]*);base64,(.*)", re.DOTALL)
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([^\s;"']+)""", re.IGNORECASE)
_OUR_TAGS = re.compile(r"<(?=/?message[\s>])", re.IGNORECASE)
_TEXT_TYPES = re.compile(r"text/.*|.*[/+](json|xml|yaml|toml|javascript|x-sh)")
_ROLES = {"human": "user", "ai": "assistant"}

# Whether to leave out a message's block that is not text. `None` is one that cannot be converted.
Omit = Callable[[BaseMessage, JSONObject | None], bool]


def in_words(blocks: Sequence[JSONObject]) -> str:
    return "\n".join(block.get("text", f"[{block.get('uri', block['type'])}]") for block in blocks)


def read_messages(value: Any) -> list[BaseMessage]:
    is_role_and_text = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str)
    is_several = isinstance(value, list | tuple) and not is_role_and_text
    try:
        return convert_to_messages(value if is_several else [value])
    except (ValueError, TypeError, NotImplementedError) as error:
        raise ACPPromptError(f"Its input cannot be read as messages: {error}") from error


def prompt_messages(prompt: object) -> list[BaseMessage]:
    """Read text, content blocks or messages."""
    items = (
        list(prompt) if isinstance(prompt, Sequence) and not isinstance(prompt, str) else [prompt]
    )
    if all(isinstance(item, str) or _is_block(item) for item in items):
        items = [HumanMessage(content=items)]  # type: ignore[arg-type]
    return read_messages(items)


def message_blocks(
    messages: Sequence[BaseMessage], *, omit: Omit | None = None
) -> list[JSONObject]:
    """A lone human message goes as it is. Otherwise each is a block that names its speaker."""
    messages = [m for m in messages if m.content or not isinstance(m, AIMessage) or m.tool_calls]
    if len(messages) == 1 and isinstance(messages[0], HumanMessage):
        return _content(messages[0], omit)
    return attributed(messages, omit=omit)


def attributed(messages: Sequence[BaseMessage], *, omit: Omit | None = None) -> list[JSONObject]:
    blocks = []
    for message in messages:
        content = _content(message, omit)
        lines = [block["text"] for block in content if block["type"] == "text"]
        if isinstance(message, AIMessage):
            calls = message.tool_calls
            lines += [
                f"(called {c['name']} with {json.dumps(c['args'], default=str)})" for c in calls
            ]
        if lines or content:
            # No message can pose as the end of itself and the start of another.
            body = _OUR_TAGS.sub("&lt;", "\n".join(lines))
            blocks.append(text_block(f"<message {_speaker(message)}>\n{body}\n</message>"))
            blocks += [block for block in content if block["type"] != "text"]
    return blocks


def to_mcp_content(message: ToolMessage) -> list[JSONObject]:
    return _content(message)


def answer_content(text: str, images: Sequence[JSONObject]) -> str | list[str | JSONObject]:
    if not images:
        return text
    media = map(_standard_block, images)
    return [text_block(text), *media] if text else [*media]


def _standard_block(medium: JSONObject) -> JSONObject:
    kind, mime_type = medium.get("type", "image"), medium["mimeType"]
    if kind in ("image", "audio"):
        return {"type": kind, "base64": medium["data"], "mime_type": mime_type}
    if kind == "resource" and not medium["data"]:
        text = {"text": medium["text"], "mime_type": "text/plain"}
        return {"type": "text-plain", **text, "title": medium["uri"]}
    source = {"base64": medium["data"]} if kind == "resource" else {"url": medium["uri"]}
    name = medium["name"] or medium["uri"].rpartition("/")[2]
    mime_type = mime_type or "application/octet-stream"
    return {"type": "file", **source, "mime_type": mime_type, "extras": {"filename": name}}


def safe_name(name: str) -> str:
    """Some model APIs refuse a name with anything but ASCII letters, digits, `_` and `-`."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", letters)[:64]
    if re.search(r"[^\W\x00-\x7f]", letters) or not safe.strip("_"):  # or two would look alike
        return f"{safe.strip('_')[:56] or 'name'}_{digest(name)[:6]}"
    return safe


def _is_block(item: object) -> bool:
    return isinstance(item, Mapping) and "type" in item and not item.keys() & {"role", "content"}


def _speaker(message: BaseMessage) -> str:
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    name = f" name={_quoted(message.name)}" if message.name else ""
    return f"from={_quoted(role)}{name}"


def _quoted(text: str) -> str:
    return json.dumps(re.sub(r"[<>]", "", text), ensure_ascii=False)


def _content(message: BaseMessage, omit: Omit | None = None) -> list[JSONObject]:
    is_text = isinstance(message.content, str)
    parts = [text_block(str(message.content))] if is_text else message.content_blocks
    blocks = (_block_or_note(dict(part), message, omit) for part in parts)
    return [b for b in blocks if b and (b["type"] != "text" or b["text"].strip())]


def _block_or_note(part: JSONObject, message: BaseMessage, omit: Omit | None) -> JSONObject | None:
    try:
        block = _block(part, message)
    except (ACPAgentCapabilityError, ACPPromptError):
        if not (omit and omit(message, None)):
            raise
    else:
        if not (omit and block and block["type"] != "text" and omit(message, block)):
            return block
    return text_block(f"(Left out, since it could not be sent to you: {_describe(part)}.)")


def _describe(part: JSONObject) -> str:
    url = as_text(part.get("url"))
    name = _file_name(part) or ("" if url.startswith("data:") else url)
    return f"the {_kind(part)} block {_quoted(name[:200])}" if name else f"the {_kind(part)} block"


def _kind(part: JSONObject) -> str:
    return str(as_object(part.get("value")).get("type", part["type"]))


def _block(part: JSONObject, message: BaseMessage) -> JSONObject | None:
    match part["type"]:
        case "text":
            return text_block(valid_unicode(as_text(part.get("text"))))
        case "text-plain" if "text" in part:
            return _resource(part, {"text": valid_unicode(part["text"]), "mimeType": "text/plain"})
        case "image" | "audio" | "video" | "file" | "text-plain":
            return _attachment(part, may_link=isinstance(message, ToolMessage))
        case _ if isinstance(message, HumanMessage):
            raise ACPPromptError(
                f"A content block of type {_kind(part)!r} cannot be sent. Use LangChain's standard "
                "`text`, `image`, `audio` or `file` blocks."
            )
        case "non_standard" if isinstance(message, ToolMessage):
            return text_block(json.dumps(part.get("value"), default=str))
        case _:  # a model's reasoning and the like
            return None


def _attachment(part: JSONObject, *, may_link: bool) -> JSONObject:
    kind, url = part["type"], as_text(part.get("url"))
    inline = _DATA_URL.fullmatch(url)
    # The second of each pair of names is LangChain.js's.
    given = part.get("mime_type") or part.get("mimeType"), part.get("base64", part.get("data"))
    full_type, data = inline.groups() if inline else given
    if data == "" and (inline or not url):
        raise ACPPromptError(f"There is no data in {_describe(part)}. Fill it, or leave it out.")
    if (may_link or kind == "file") and url and not data:
        return {"type": "resource_link", "uri": url, "name": _file_name(part) or url}
    if not data or not as_text(full_type):
        raise ACPAgentCapabilityError(
            f"It takes {kind} blocks only as data. Pass `base64` and `mime_type`, not a URL or id."
        )
    mime_type = str(full_type).partition(";")[0].strip().lower().replace("/jpg", "/jpeg")
    try:
        raw = base64.b64decode(data := "".join(data.split()), validate=True)
    except (ValueError, TypeError, AttributeError) as error:
        raise ACPPromptError(f"The data of {_describe(part)} is not base64 text.") from error
    if (medium := mime_type.partition("/")[0]) in ("image", "audio"):
        return {"type": medium, "data": data, "mimeType": mime_type}
    if _TEXT_TYPES.fullmatch(mime_type):
        return _resource(part, {"text": _decode(raw, str(full_type), part), "mimeType": mime_type})
    return _resource(part, {"blob": data, "mimeType": mime_type})


def _decode(raw: bytes, full_type: str, part: JSONObject) -> str:
    charset = stated[1] if (stated := _CHARSET.search(full_type)) else "utf-8"
    try:
        return raw.decode(charset).removeprefix("\ufeff")
    except (ValueError, LookupError) as error:
        raise ACPPromptError(
            f"The text of {_describe(part)} cannot be read as {charset}: {error}. Save it as "
            'UTF-8, or name its charset in `mime_type`, as in "text/plain; charset=utf-16".'
        ) from error


def _resource(part: JSONObject, contents: JSONObject) -> JSONObject:
    name = re.sub(r"[^\w.-]+", "_", _file_name(part) or "file")
    return {"type": "resource", "resource": {"uri": f"attachment:{name}", **contents}}


def _file_name(part: JSONObject) -> str:
    more = as_object(part.get("metadata")) | as_object(part.get("extras"))
    names = part.get("filename"), more.get("filename"), more.get("name"), part.get("title")
    return as_text(next(filter(None, names), ""))
