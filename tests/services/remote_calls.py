"""A gRPC service (`serve`), and its client (`call MILLISECONDS...`).

The client calls Fail twice, and then prints the seconds that each call of Nap takes. Each call
carries the variable SECRET in its message and in its metadata.
"""
import concurrent.futures
import os
import sys
import time

import grpc

ADDRESS = "127.0.0.1:" + os.environ["PORT"]


def nap(message, _):
    time.sleep(int(message.split()[0]) / 1000)
    return message


def fail(message, context):
    context.abort(grpc.StatusCode.INTERNAL, message.decode())


def serve():
    handler = grpc.unary_unary_rpc_method_handler
    methods = {"Nap": handler(nap), "Fail": handler(fail)}
    server = grpc.server(
        concurrent.futures.ThreadPoolExecutor(2),
        [grpc.method_handlers_generic_handler("shop.Orders", methods)])
    server.add_insecure_port(ADDRESS)
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


def call(naps):
    secret = os.environ.get("SECRET", "none")
    metadata = [("authorization", secret)]
    with grpc.insecure_channel(ADDRESS, [("grpc.enable_http_proxy", 0)]) as channel:
        for _ in range(2):
            outcome = channel.unary_unary("/shop.Orders/Fail").future(
                secret.encode(), metadata=metadata)
            assert outcome.code() == grpc.StatusCode.INTERNAL
        method = channel.unary_unary("/shop.Orders/Nap")
        for milliseconds in naps:
            began = time.monotonic()
            method(f"{milliseconds} {secret}".encode(), metadata=metadata)
            print(time.monotonic() - began)


if sys.argv[1] == "serve":
    serve()
else:
    call(sys.argv[2:])
