"""What a table's columns, or the fields of JSON rows, hold. Headings may be in English, Spanish or Chinese."""

import re
from functools import lru_cache

from statelab.strategies.text import fold

_ID = "(id|uuid|guid|key|no|num|number|numero|ref|identifier|编号|号)"
_CONVERSATIONS = (
    "conversation|conv|convo|conversacion|对话|会话",
    "thread|session|sess|chat|dialog|dialogue|dialogo|hilo|sesion|messagetree",
    "ticket|case|caso|room|episode|trajectory|工单",
)

# The headings that each column may have, best first, as patterns for their letters and digits in lower case.
# Two headings that match one pattern are ambiguous.
_HEADINGS = {
    "role": [
        "iscreatedbyuser",
        "role|rol|角色",
        "(speaker|sender|author|message)(role|type)",
        "speaker|sender|author|from|hablante|autor|remitente|emisor|说话人|发言人|发送者|发送方",
    ],
    "text": [
        "text|content|texto|contenido|内容|文本",
        "message|body|utterance|value|mensaje|消息|(message|msg)(text|content|body)|(消息|对话|聊天)内容",
        "parts|msg",
    ],
    "question": [
        "question|prompt|query|instruction|user(message|input|query|question|prompt|text)|pregunta|consulta"
        "|mensaje(del?)?usuario|问题|提问|用户(问题|输入|消息)",
        "input|entrada|输入",
        "message|text|mensaje|texto|消息",
        "user|human|customer|usuario|cliente|用户|客户",
    ],
    "answer": [
        "answer|response|reply|completion|(assistant|bot|ai|agent|model|chatbot)(message|response|reply|answer|output)"
        "|respuesta((del?)?(bot|asistente|agente))?|回答|回复|答案|助手(回答|回复)",
        "output|salida|输出",
        "assistant|bot|chatbot|ai|gpt|agent|asistente|agente|助手|客服",
    ],
    "system": ["system|systemprompt|systemmessage|sistema|系统|系统提示词?"],
    "messages": [
        "messages|chatmessages|mensajes",
        "conversations?|contents|chat|dialog(ue)?|transcript|history",
    ],
    "message": ["message|messagedata|messagejson|item|data|payload"],
    "conversation": [
        *(f"({nouns}){_ID}?|{_ID}(de|del|dela)?({nouns})" for nouns in _CONVERSATIONS),
        f"(?!parent).*({'|'.join(_CONVERSATIONS[:2])}){_ID}|sid|cid",
        f"({'|'.join(_CONVERSATIONS)})(index|idx|name|title)",
    ],
    "time": [
        "(timestamp|datetime|dateandtime|ts|created|sent|fechay?hora|marca(detiempo|temporal)|时间戳|日期时间|(创建|发送)时间"
        "|(message|msg|sent|send|created?|creation|event|received|posted|inserted|logged)"
        "(at|on|time|date|datetime|timestamp|ts)|fechade(envio|creacion))(utc|ms|iso|local)?"
    ],
    "date": ["(date|day|fecha|dia|日期)(utc)?"],
    "clock": ["(time|when|hora|时间)(utc)?"],
    "other time": [".*(timestamp|date|time|时间)(utc)?|(fecha|hora).*|.*edat"],  # it may be of something else
    "position": [
        "(turn|turno|step|seq|sequence|轮次)(id|no|num|number|index|idx)?|position|(message|msg)(index|idx|order|number)"
    ],
    "person": [f"(user|customer|client|usuario|cliente|用户|客户){_ID}?|id(de|del)?(usuario|cliente)"],
    "id": ["(message|msg)(id|uuid)", "id|uuid"],
    "parent": ["parent(message)?(id|uuid)"],
    "tool_calls": ["toolcalls"],
    "tool_call_id": ["toolcallid"],
    "name": ["name|toolname"],
}
# An id with one of these words names a part of a conversation, or one side of it.
_NOT_A_CONVERSATION = re.compile(
    "message|msg|mensaje|消息|turn|step|seq|row|line|item|event|span|parent|reply|response|completion|utterance"
    "|tool|model|agent|assistant|bot|speaker|sender|author|role|prompt|question|answer|checkpoint|api|phase"
)
Columns = dict[str, list[str]]


def plain(heading: object) -> str:
    """Only its letters and digits, without case, accents or a remark in brackets."""
    return re.sub(r"\(.{0,30}?\)|[\W_]", "", fold(str(heading)[:100]))


@lru_cache(maxsize=1024)
def columns_in(headings: tuple[str, ...]) -> Columns:
    """For each kind of column that is there, the best headings. Do not change the result: it is shared."""
    names = [(heading, plain(heading)) for heading in headings]
    found = {}
    for column, patterns in _HEADINGS.items():
        ranks = ([heading for heading, name in names if re.fullmatch(each, name)] for each in patterns)
        if best := next(filter(None, ranks), None):
            found[column] = best
    return found


def other_ids(headings: tuple[str, ...]) -> list[str]:
    """The headings that look like an id, and that could be a conversation's."""
    spaced = (
        (each, fold(re.sub("(?<=[a-z])(?=[A-Z])|[\\W_]+", " ", str(each))).strip()) for each in headings
    )
    pattern = (
        rf"^{_ID}\b|\b{_ID}$|(?<![a-z])id$|编号$|^(user|customer|client|usuario|cliente|用户|客户|run|trace)$"
    )
    return [
        each for each, words in spaced if re.search(pattern, words) and not _NOT_A_CONVERSATION.search(words)
    ]
