"""Downloads that a study makes."""

from typing import cast

from damtwin.api.operations.base import Call, Operation, Transfer
from damtwin.api.roles import Permission
from damtwin.twin.requests import Answer, Request


def made_file(name: str, request: type[Request], target: str) -> Operation:
    """Return the operation that gives readers the `content` in the answer of a quick study."""

    def run(call: Call, asked: Request) -> Answer:
        answer = cast(Answer, call.host.study(target, asked, call, quick=True))
        call.file.write_bytes(answer.pop("content"))
        return answer

    return Operation(name, request, Permission.READ, run, transfer=Transfer.DOWNLOAD)
