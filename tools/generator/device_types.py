"""How an entry point gives a device datatype to a buffer that may be on a GPU (datatype/device_type.h)."""

from .arguments import Body
from .hooks import first
from .kinds import LENGTHS

# For each buffer, the parameters that may be its datatype.
DATATYPES = {
    "buf": ("datatype",),
    "buffer": ("datatype",),
    "inbuf": ("datatype",),
    "outbuf": ("datatype",),
    "inoutbuf": ("datatype",),
    "sendbuf": ("sendtype", "sendtypes", "datatype"),
    "recvbuf": ("recvtype", "recvtypes", "datatype"),
    "origin_addr": ("origin_datatype", "datatype"),
    "result_addr": ("result_datatype", "datatype"),
    "compare_addr": ("datatype",),
}
DISPLACEMENTS = {"sendtypes": "sdispls", "recvtypes": "rdispls"}
PROMISES = {"win": "win->is_host_only", "fh": "fh->is_host_only", "comm": "comm->hints.is_host_only"}


def additions(body: Body) -> list[str]:
    lines = []
    for buffer in body.function.parameters:
        datatype = first(body.function, *DATATYPES.get(buffer.name, ()))
        if datatype and datatype.is_array:
            arrays = f"{DISPLACEMENTS[datatype.name]}, {datatype.name}, {LENGTHS[datatype.length or '']}"
            lines.append(f"device_types_add_all(&held, {buffer.name}, {arrays});")
        elif datatype:
            lines.append(f"{datatype.name} = device_types_add(&held, {buffer.name}, {datatype.name});")
    return [body.expand(line) for line in lines]


def calling(body: Body, call: str) -> list[str]:
    """The statements that set `failure`. The branch precedes the call, so the fast path saves no state."""
    function = body.function
    adding = [] if "stream_ordered" in function.flags else additions(body)
    if not adding:
        return [f"failure = {call};"]
    owner = first(function, *PROMISES)
    promise = body.expand(f" && !load_relaxed(&{PROMISES[owner.name]})") if owner else ""
    name, _, arguments = call.partition("(")
    rare = ["struct device_types held;", "device_types_begin(&held);", *adding]
    if "&request_" in arguments:  # or it could not stay in a register on the fast path either
        rare.append("struct request *made = NULL;")
    passed = arguments.replace("&request_", "&made")
    rare.append(f"failure = device_types_end(&held, NOT_INLINED({name})({passed});")
    if "&request_" in arguments:
        rare.append("request_ = made;")
    return [
        f"if (unlikely(devices_may_be_loaded()){promise}) {{",
        *(f"    {line}" for line in rare),
        "} else {",
        f"    failure = {call};",
        "}",
    ]
