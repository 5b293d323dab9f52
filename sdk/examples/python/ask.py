"""Asks approvald about a shell command, and exits 0 if it may run.

python -m grpc_tools.protoc -I PROTO --python_out=. --grpc_python_out=. PROTO/approvald/v1/*.proto
python ask.py ~/.local/state/approvald/ask/sock 'rm -rf build'
"""

import os
import sys

import grpc
from approvald.v1.asking_pb2_grpc import AskingStub
from approvald.v1.decision_pb2 import OUTCOME_ALLOWED, Decision
from approvald.v1.request_pb2 import Action, Request, Shell


def ask(socket: str, command: str) -> Decision:
    request = Request(cwd=os.getcwd(), action=Action(shell=Shell(command=command)))
    # grpcio would send the socket's path as the authority, which HTTP/2 does not allow.
    with grpc.insecure_channel(f"unix:{socket}", [("grpc.default_authority", "localhost")]) as channel:
        for progress in AskingStub(channel).Ask(request):
            if progress.HasField("decision"):
                return progress.decision
            print(f"Card {progress.queued.code} waits.", flush=True)
    raise ConnectionError("approvald gave no decision")


if __name__ == "__main__":
    decision = ask(sys.argv[1], sys.argv[2])
    print(decision.message)
    sys.exit(0 if decision.outcome == OUTCOME_ALLOWED else 1)
