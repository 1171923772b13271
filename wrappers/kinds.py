"""The bookkeeping around each kind of MPI call, as C statements for both C and Fortran.

{role} stands for that parameter's value. `call` is the call's record, and `result` its return code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


# What a role stands for in a function that lacks it.
ABSENT = {
    "flag": "NULL",
    "index": "NULL",
    "outcount": "NULL",
    "length": "1",
    "root": "MPI_ANY_SOURCE",
}

BYTES = {
    "plain": "rs_bytes_of({count}, {type})",
    "one": "rs_bytes_of(1, {type})",
    "parts": "{parts} * rs_bytes_of({count}, {type})",
    "rooted": "{root} == MPI_PROC_NULL ? 0 : rs_bytes_of({count}, {type})",
    "own_block": "rs_is_bystander({root}) ? 0 : rs_in_place(&call, {buf})"
    " ? rs_bytes_of({count2}, {type2}) : rs_bytes_of({count}, {type})",
    "own_block_v": "rs_is_bystander({root}) ? 0 : rs_in_place(&call, {buf})"
    " ? rs_bytes_own(object, RS_COUNTS({counts2}), {type2}) : rs_bytes_of({count}, {type})",
    "to_all": "object->peer_count * (rs_in_place(&call, {buf})"
    " ? rs_bytes_of({count2}, {type2}) : rs_bytes_of({count}, {type}))",
    "to_all_v": "rs_in_place(&call, {buf})"
    " ? rs_bytes_sum(object->peer_count, RS_COUNTS({counts2}), {type2})"
    " : rs_bytes_sum(object->peer_count, RS_COUNTS({counts}), {type})",
    "to_all_w": "rs_in_place(&call, {buf})"
    " ? rs_bytes_mixed(&call, object->peer_count, RS_COUNTS({counts2}), {types2})"
    " : rs_bytes_mixed(&call, object->peer_count, RS_COUNTS({counts}), {types})",
    "group": "object->size * rs_bytes_of({count}, {type})",
    "group_v": "rs_bytes_sum(object->size, RS_COUNTS({counts}), {type})",
    "to_neighbours": "rs_comm_neighbours(object, {comm}) * rs_bytes_of({count}, {type})",
    "to_neighbours_v": "rs_bytes_sum(rs_comm_neighbours(object, {comm}),"
    " RS_COUNTS({counts}), {type})",
    "to_neighbours_w": "rs_bytes_mixed(&call, rs_comm_neighbours(object, {comm}),"
    " RS_COUNTS({counts}), {types})",
}

# Statements that follow from a parameter's role alone, whatever the kind.
ON_ENTRY = {
    "comm": "struct rs_comm *object = rs_call_on_comm(&call, RS_KEY({comm}));",
    "win": "struct rs_comm *object = rs_call_on_handle(&call, RS_KEY({win}));",
    "file": "struct rs_comm *object = rs_call_on_handle(&call, RS_KEY({file}));",
    "oldcomm": "const void *old = RS_KEY(rs_comm_at(&call, {oldcomm}));"
    " struct rs_comm *object = rs_call_on_comm(&call, old);",
    "oldwin": "const void *old = RS_KEY(rs_win_at(&call, {oldwin}));"
    " struct rs_comm *object = rs_call_on_handle(&call, old);",
    "oldfile": "const void *old = RS_KEY(rs_file_at(&call, {oldfile}));"
    " struct rs_comm *object = rs_call_on_handle(&call, old);",
    "buf": "rs_call_note_buffer(&call, {buf});",
    "buf2": "rs_call_note_buffer(&call, {buf2});",
    "root": "call.row.peer = rs_comm_root(object, {root});",
    "target": "call.row.peer = rs_comm_peer(object, {target});",
    "status": "MPI_Status own_status; {status} = rs_call_status(&call, {status}, &own_status);",
}
ON_SUCCESS = {
    "newwin": "rs_comm_derive(object, RS_KEY(rs_win_at(&call, {newwin})),"
    ' "window", call.row.sequence);',
    "newfile": "rs_comm_derive(object, RS_KEY(rs_file_at(&call, {newfile})),"
    ' "file", call.row.sequence);',
}

SEND = "rs_send_begin(&call, object, {peer}, {tag});"
SEND_END = "if (result != MPI_SUCCESS) rs_send_undo(&call, object, {peer});"
RECEIVE = "struct rs_receive *receive = call.caller->open.receive = "
POST = RECEIVE + "rs_receive_post(call.caller, object, {source}, {tag2});"
POSTED = "rs_call_note_posted(&call, object, {source}, {tag2});"
CLAIM = RECEIVE + "rs_message_claim(&call, {message});"
RECEIVED = "rs_receive_in_call(&call, receive, result, {status});"
PENDING = "rs_request_begin(&call, result, {request}, receive);"
COLLECTIVE = "rs_collective_begin(&call, object);"
COLLECTIVE_END = "if (result != MPI_SUCCESS) rs_collective_undo(&call, object, result);"
NEW = "rs_comm_at(&call, {newcomm})"


def on_success(statement: str) -> str:
    return f"if (result == MPI_SUCCESS) {statement}"


def persistent(function: str, *arguments: str) -> Kind:
    return Kind(after=(on_success(f"{function}(&call, {{request}}, {', '.join(arguments)});"),))


def collective(*after: str) -> Kind:
    return Kind((COLLECTIVE,), (COLLECTIVE_END, *map(on_success, after)))


def spawn(begin: str) -> Kind:
    connect = collective(f"rs_comm_create_among({NEW}, 0);")
    return Kind(
        (*connect.before, f"struct rs_spawn spawn = {begin};"),
        (*connect.after, "rs_spawn_end(&spawn);"),
    )


def among(salt: str) -> Kind:
    return Kind(after=(on_success(f"rs_comm_create_among({NEW}, {salt});"),))


KINDS = {
    "plain": Kind(),
    "send": Kind((SEND,), (SEND_END,)),
    "receive": Kind((POSTED, POST), (RECEIVED,)),
    "post": Kind((POSTED, POST), (PENDING,)),
    "exchange": Kind(
        (SEND, POST, "rs_call_note_source(&call, rs_comm_peer(object, {source}), {tag2});"),
        (
            "rs_call_note_source(&call, -1, -1);",
            "if (!rs_took_message(result)) rs_send_undo(&call, object, {peer});",
            "rs_receive_beside_call(&call, receive, result, {status});",
        ),
    ),
    "post_exchange": Kind(
        (SEND, POST, "if (receive) receive->is_exchange = true;"), (SEND_END, PENDING)
    ),
    "send_init": persistent("rs_persistent_send", "object", "{peer}", "{tag}"),
    "post_init": persistent("rs_persistent_receive", "object", "{source}", "{tag2}"),
    "partitioned_send": persistent("rs_partitioned", "object", "RS_EVENT_SENT", "{peer}", "{tag}"),
    "partitioned_post": persistent(
        "rs_partitioned", "object", "RS_EVENT_POSTED", "{source}", "{tag2}"
    ),
    "probe": Kind(after=("rs_probe_end(&call, object, result, {flag}, {status});",)),
    "matched_probe": Kind(
        after=(
            "if (rs_probe_end(&call, object, result, {flag}, {status}))"
            " rs_message_match(&call, object, {message}, {status});",
        )
    ),
    "matched_receive": Kind((CLAIM,), (RECEIVED,)),
    "matched_post": Kind((CLAIM,), (PENDING,)),
    "start": Kind(
        (
            "struct rs_completion completion;",
            "rs_completion_begin(&call, &completion, {length}, {requests}, NULL);",
        ),
        ("rs_persistent_start(&call, &completion, result);",),
    ),
    "complete": Kind(
        (
            "struct rs_completion completion;",
            "{statuses} = rs_completion_begin(&call, &completion, "
            "{length}, {requests}, {statuses});",
        ),
        ("rs_completion_end(&call, &completion, result, {flag}, {outcount}, {index});",),
    ),
    "wait_all": Kind(
        (
            "struct rs_completion completion;",
            "{statuses} = rs_completion_begin_all(&call, &completion, "
            "{length}, {requests}, {statuses});",
        ),
        ("rs_completion_end_all(&call, &completion, result);",),
    ),
    "peek": Kind(after=(on_success("if (*{flag}) call.row.request = rs_request_id({handle});"),)),
    "free_request": Kind(
        ("MPI_Request handle = rs_request_at(&call, {requests}, 0);",),
        (on_success("rs_request_free(&call, handle);"),),
    ),
    "cancel": Kind(
        ("MPI_Request handle = rs_request_at(&call, {requests}, 0);",),
        (on_success("rs_request_cancel(&call, handle);"),),
    ),
    "collective": collective(),
    "collective_init": collective("rs_persistent_collective(&call, {request}, object);"),
    "duplicate": collective(
        f'rs_comm_derive(object, RS_KEY({NEW}), "communicator", call.row.sequence);'
    ),
    "create": collective(f"rs_comm_create(object, {NEW}, call.row.sequence);"),
    "connect": collective(f"rs_comm_create_among({NEW}, 0);"),
    "spawn": spawn("rs_spawn_one(&call, &{info})"),
    "spawn_multiple": spawn("rs_spawn_many(&call, &{length}, &{info})"),
    "create_group": among("rs_hash_combine(object->identity, (uint64_t){tag})"),
    "join": among("0"),
    "join_named": among("rs_hash_bytes(0, {name})"),
    "release": Kind(
        (COLLECTIVE, "rs_comm_hold(object);"),
        (COLLECTIVE_END, on_success("rs_comm_forget(object, old);"), "rs_comm_drop(object);"),
    ),
}
