"""`exec` and `explore` on unchanged gRPC programs."""
import json

from support import rpc
from support.certificates import issue
from support.intercepted import PYTHON, InterceptedTest, rows
from support.squall import NOT_AS_ROOT

# Its arguments are an address, and pairs of a method and a request. It prints each status.
CALLER = """
import grpc, sys
options = [("grpc.enable_http_proxy", 0)]
address, *calls = sys.argv[1:]
channel = (grpc.secure_channel(address, grpc.ssl_channel_credentials(), options)
           if address.startswith("shop.test") else grpc.insecure_channel(address, options))
for method, request in zip(calls[::2], calls[1::2]):
    call = channel.unary_stream(method)(request.encode(), 20)
    try:
        for message in call:
            if request.endswith("wait"):
                call.cancel()
    except grpc.RpcError:
        pass
    print(call.code().name)
"""

# It retries UNAVAILABLE: eight times at once for one method, and once after a pause for the others.
SHOP = """
import grpc, os, sys, time
channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
def call(service, attempts, wait, has_key=False):
    for _ in range(attempts):
        key = [("idempotency-key", os.urandom(8).hex())] if has_key else []
        try:
            return channel.unary_unary(f"/{service}/Unary")(b"a", 1, key)
        except grpc.RpcError as error:
            pushback = dict(error.trailing_metadata() or ()).get("grpc-retry-pushback-ms")
            if error.code().name != "UNAVAILABLE" or pushback:
                break
            time.sleep(wait)
    sys.exit(1)
call("shop.Catalog", 8, 0)
call("shop.Payments", 2, 0.05, has_key=True)
"""


class Programs(InterceptedTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        if NOT_AS_ROOT:
            wrapper = cls.shared / "as-nobody"
            wrapper.write_text(f'#!/bin/sh\nexec {" ".join(NOT_AS_ROOT)} "{cls.program}" "$@"\n')
            wrapper.chmod(0o755)
            cls.program = wrapper

    def as_user(self, env=()):
        return {"env": super().as_user(env)["env"]}

    def start_service(self, **options):
        service = rpc.Service(**options)
        self.addCleanup(service.close)
        return service

    def test_exec_lists_each_method_with_every_call_that_did_not_end_well(self):
        address = f"127.0.0.1:{self.start_service().port}"
        done = self.exec("--fault", "grpc=UNAVAILABLE,first=1,match.path=/shop.v1.A/*", run=[
            PYTHON, "-c", CALLER, address, "/shop.v1.A/Unary", "a", "/shop.v1.A/Unary", "a",
            *["/4711/Down", "a ABORTED"] * 30, "/shop.v1.B/Down", "a wait"])
        self.assertEqual(done.stdout.split(), ["UNAVAILABLE", "OK", *["ABORTED"] * 30, "CANCELLED"])
        self.assertEqual({route: counts for (_, _, route), counts in rows(done.result).items()}, {
            "POST /shop.v1.A/Unary": (2, 1, 1), "POST /4711/Down": (30, 30, 0),
            "POST /shop.v1.B/Down": (1, 1, 0)})

    def test_exec_opens_tls_and_a_capture_keeps_each_status(self):
        issue(self.folder, "shop", "DNS:shop.test")
        (self.folder / "shop.pem").chmod(0o644)
        service = self.start_service(pem=tuple((self.folder / name).read_bytes()
                                               for name in ("shop.key", "shop.pem")))
        run = [PYTHON, "-c", CALLER, f"shop.test:{service.port}", "/t/Unary", "a",
               "/t/Unary", "NOT_FOUND", "/t/Down", "a DATA_LOSS"]
        for flags in (["--ca", "shop.pem", "--capture", "calls.har"], ["--mock", "calls.har"]):
            done = self.exec(*flags, run=run)
            self.assertEqual(done.stdout.split(), ["OK", "NOT_FOUND", "DATA_LOSS"])
            self.assertEqual(sorted(rows(done.result).values()), [(1, 1, 0), (2, 1, 0)])
        self.assertEqual(service.count("t"), 3)

    def test_explore_finds_a_retry_storm_and_calls_only_a_known_write_unsafe(self):
        self.write("shop.py", SHOP)
        address = f"127.0.0.1:{self.start_service().port}"
        done = self.squall("explore", "--patience", "4s", "--depth", "1", "--json", "-",
                           "--save", "found", "--", PYTHON, "shop.py", address, status=1)
        findings = {each["key"]: each for each in json.loads(done.stdout)["findings"]}
        self.assertEqual(sorted(findings), ["retry-storm POST localhost/shop.Catalog/Unary",
                                            "unsafe-retry POST localhost/shop.Payments/Unary"])
        self.assertIn("after repeated UNAVAILABLE, it made 8 attempts",
                      findings["retry-storm POST localhost/shop.Catalog/Unary"]["detail"])
        storm = findings["retry-storm POST localhost/shop.Catalog/Unary"]
        self.assertEqual({each["result"] for each in storm["attempts"]}, {"UNAVAILABLE"})
        for finding in findings.values():
            [scenario] = self.result("run", finding["scenario"], status=1)["scenarios"]
            self.assertIn(False, [each["passed"] for each in scenario["expectations"]])
