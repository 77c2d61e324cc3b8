"""Injects and heals faults, and restarts nginx."""
import asyncio
import signal
from contextlib import suppress
from random import Random

from soak.accounts import Weather
from soak.caller import Route
from soak.findings import Findings
from soak.messages import INJECTED_BODY
from soak.stage import Stage

# In a spec, {size} and {chance} are drawn for each injection.
ANYWHERE = {
    "latency": "latency=40ms,direction=both,chance={chance}",
    "bandwidth": "bandwidth=2MB,chance={chance}",
    "hang": "hang,chance=5%",
    "reset": "reset,chance={chance}",
    "reset at the response": "reset=response,chance={chance}",
    "reset in the body": "reset=body,bytes={size},chance={chance}",
    "truncate": "truncate={size},chance={chance}",
    "truncate late": "truncate=1500KiB",  # Past what the engine holds back and can retry.
}
ON_HTTP = {
    "status 500": f"status=500,body={INJECTED_BODY}",
    "status 503": f"status=503,body={INJECTED_BODY},chance={{chance}}",
    "rate_limit": "rate_limit=5,per=200ms",
}
ON_CONNECT = {"refuse": "refuse", "connect_timeout": "connect_timeout"}
IN_OUR_WORDS = f"message={INJECTED_BODY},chance={{chance}}"
# These leave a client in doubt about requests that the fault did not pick.
ON_STREAMS = {"refuse": "refuse", "abrupt goaway": "goaway=abrupt,chance=20%"}
ON_SESSIONS = {"refuse": "refuse", "session reset": "reset,chance=5%",
               "session reset at the reply": "reset=response,chance=5%"}
WILD_ONLY = {*ON_CONNECT, *ON_STREAMS, *ON_SESSIONS}

# The engine turns `corrupt` into a 502, so no client is sent wrong bytes by design.
FAULTS = {
    "plain": ANYWHERE | ON_HTTP | ON_CONNECT,
    "engine": ANYWHERE | ON_HTTP | ON_CONNECT | {"corrupt": "corrupt,chance={chance}",
                                                 "dns": "dns=servfail", "hang": "hang,first=3"},
    "tcp": ANYWHERE | ON_CONNECT,
    "http2": ON_STREAMS | ON_HTTP | {name: ANYWHERE[name]
                                     for name in ("latency", "reset", "reset in the body")},
    "grpc": ON_STREAMS | {"latency": ANYWHERE["latency"], "reset": ANYWHERE["reset"],
                          "error": f"grpc=UNAVAILABLE,{IN_OUR_WORDS}",
                          "late error": f"grpc=INTERNAL,after_messages=1,{IN_OUR_WORDS}"},
    "postgres": ON_SESSIONS | {"latency": "latency=10ms,chance={chance}",
                               "error": f"sql=40001,{IN_OUR_WORDS}"},
    "redis": ON_SESSIONS | {"latency": "latency=10ms,chance=1%",
                            "error": f"redis=OOM,{IN_OUR_WORDS}"},
}
HANG_SECONDS = 1.3  # Longer than the engine's read timeout.
STOPS = (signal.SIGKILL, signal.SIGTERM)


async def pause(seconds: float, over: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(over.wait(), seconds)


async def apply_fault(route: Route, name: str, random: Random, over: asyncio.Event) -> None:
    spec = FAULTS[route.name][name].format(size=f"{int(2 ** random.uniform(0, 18))}B",
                                           chance=random.choice(("20%", "50%", "100%")))
    path = f"/v1/dependencies/{route.name}/faults"
    number = (await route.stage.control("POST", path, {"spec": spec})).json["id"]
    await pause(HANG_SECONDS if name == "hang" else random.uniform(0.1, 0.6), over)
    faults = (await route.stage.control("GET", path)).json["faults"]
    await route.stage.control("DELETE", f"{path}/{number}")
    hits = next(fault.get("hits") for fault in faults if fault["id"] == number)
    if (route.name, name) == ("engine", "hang"):  # Its callers may have left before a timeout.
        hits = (await route.stage.control("GET", "/v1/dependencies/engine/stats")).json["timeouts"]
    # What the kernel does has no count of hits. The clients' own notes show that it struck.
    route.note(f"fault: {name}", hits != 0)
    route.note("faults injected")


async def keep_injecting(route: Route, random: Random, over: asyncio.Event) -> None:
    """Those that have yet to strike go first, and sooner, so that a short run meets them all."""
    names = [name for name in FAULTS[route.name]
             if route.account.weather is Weather.WILD or name not in WILD_ONLY]
    while not over.is_set():
        unseen = [name for name in names if not route.findings.seen[route.name, f"fault: {name}"]]
        await apply_fault(route, random.choice(unseen or names), random, over)
        await pause(random.uniform(0, 0.1 if unseen else 2), over)


async def keep_restarting(stage: Stage, findings: Findings, every: float, random: Random,
                          over: asyncio.Event) -> None:
    while True:
        await pause(every * random.uniform(0.5, 1.5), over)
        if over.is_set():
            return
        how = min(STOPS, key=lambda each: findings.seen["nginx", f"restarts by {each.name}"])
        await stage.restart_nginx(how, random.uniform(0, 0.4))
        findings.seen["nginx", f"restarts by {how.name}"] += 1
