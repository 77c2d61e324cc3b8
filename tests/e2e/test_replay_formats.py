"""`squall replay` reads the logs that proxies, dashboards and spreadsheets write."""
import gzip
import json
import os
from datetime import datetime, timedelta, timezone
from unittest import mock

from support.access_log import START, STATUSES, ReplayTest, envoy, log_of
from support.log_lines import alb, envoy_text, haproxy, ingress_nginx, iso, istio

OUTLIERS = """
    apiVersion: networking.istio.io/v1
    kind: DestinationRule
    metadata: {name: payments}
    spec:
      host: payments
      trafficPolicy:
        outlierDetection: {consecutive5xxErrors: 3, maxEjectionPercent: 100}
"""


def lines_of(line, start=START):
    return "".join(line(start + timedelta(seconds=second), status) + "\n"
                   for second, status in enumerate(STATUSES))


def with_outage(line, status, **changes):
    return lines_of(
        lambda at, usual: line(at, 200) if usual == 200 else line(at, status, **changes))


class TextTest(ReplayTest):
    def test_each_default_format_is_named_and_gives_its_path_and_upstream(self):
        mesh = self.write("mesh.yaml", OUTLIERS)
        for name, line in (("envoy", envoy_text), ("istio", istio), ("haproxy", haproxy),
                           ("alb", alb), ("ingress-nginx", ingress_nginx)):
            with self.subTest(name):
                result = self.replay(lines_of(line), "--where", "path=/pay*")
                self.assertEqual(result["log"]["files"][0]["format"], name)
                if name == "ingress-nginx":
                    # It logs the second in which a call ended.
                    self.assertEqual(result["transitions"][0]["time"], "2026-03-10T14:00:04.000Z")
                else:
                    self.assert_usual(result)
                ejection = self.result("replay", "log.jsonl", "--config", mesh)["transitions"][0]
                self.assertEqual(ejection["host"], "10.0.0.7:80")

    def test_what_a_collector_puts_before_a_line(self):
        for prefix, field in (("Mar  9 14:00:00 lb1 haproxy[7]: ", "syslog_host=lb1"),
                              ("2026-03-10T14:00:00.1+00:00 lb1 haproxy[7]: ", "syslog_host=lb1"),
                              ("<134>1 2026-03-10T14:00:00Z lb1 haproxy 7 - - ", "syslog_host=lb1"),
                              ("[pod/lb-1/haproxy] 2026-03-10T14:00:00.1Z ", "pod=lb-1"),
                              ("2026-03-10T14:00:00.1Z stdout F ", "method=GET")):
            with self.subTest(prefix):
                self.assert_usual(self.replay(lines_of(lambda at, status: prefix + haproxy(
                    at, status, headers='{a "b"|c} {} ')), "--where", field))

    def test_kubectls_prefix_is_no_part_of_a_time_in_brackets(self):
        log = lines_of(lambda at, status: "[pod/shop-1/istio-proxy] " + istio(at, status))
        self.assertEqual(self.replay(log, "--by", "pod")["transitions"][0]["replica"], "shop-1")

    def test_every_line_ending(self):
        for ending in ("\r\n", "\r"):
            self.assert_usual(self.replay(lines_of(istio).replace("\n", ending).encode()))

    def test_a_client_cannot_shift_the_fields(self):
        self.assert_usual(self.replay(with_outage(envoy_text, 503, agent='a" 200 - "b\\')))

    def test_messages_and_other_traffic_are_no_calls(self):
        for line, others in (
            (istio, ["2026-03-10T13:59:00.1Z\tinfo\tEnvoy proxy is ready",
                     istio(START, 0, request="- - -", cluster="outbound|5432||db"),
                     istio(START, 101, ms=90000)]),
            (haproxy, ["[WARNING]  (7) : Server payments/a is DOWN, reason: Layer4 timeout",
                       haproxy(START, 302, host="<NOSRV>", state="LR--", backend="web")]),
            (alb, [alb(START, 301, host="-").replace("301 301", "301 -")]),
        ):
            with self.subTest(line.__name__):
                extra = "\n".join(others) + "\n"
                result = self.replay(extra + lines_of(line) + extra)
                self.assert_usual(result)
                self.assertEqual(result["log"]["other_lines"], 2 * len(others))

    def test_haproxys_state_says_what_its_status_hides(self):
        self.assert_usual(self.replay(with_outage(haproxy, 200, state="SD--")))
        summary = self.replay(with_outage(haproxy, 503, state="CC--"))["summary"]
        self.assertEqual((summary["failures"], summary["abandoned"]), (0, 4))

    def test_a_meshs_own_refusals_fail_the_caller_but_blame_no_endpoint(self):
        result = self.replay(istio(START, 200) + "\n" + with_outage(istio, 503, flags="UO"))
        self.assertEqual((result["summary"]["opens"], result["summary"]["bad_spared"],
                          result["log"]["proxy_refusals"]), (1, 0, 4))
        self.assertEqual(self.result("replay", "log.jsonl", "--config",
                                     self.write("mesh.yaml", OUTLIERS))["transitions"], [])

    def test_a_retry_hides_a_failure_from_the_caller_but_not_from_outlier_detection(self):
        result = self.replay(with_outage(
            ingress_nginx, 200, upstream="10.0.0.8:80, 10.0.0.7:80 0, 91 0.100, 0.150 502, 200"))
        self.assertEqual((result["summary"]["failures"], result["log"]["retried"]), (0, 4))
        mesh = self.result("replay", "log.jsonl", "--config", self.write("mesh.yaml", OUTLIERS))
        self.assertEqual([(one["host"], one["time"]) for one in mesh["transitions"]],
                         [("10.0.0.8:80", "2026-03-10T14:00:03.850Z")])

    def test_calls_within_a_whole_second_keep_their_order(self):
        log = "".join(ingress_nginx(START, status, ms=900 if status == 503 else 1) + "\n"
                      for status in [503, 200] * 5)
        self.assertEqual(self.replay(log)["transitions"], [])

    def test_local_times_across_the_hour_that_comes_twice(self):
        start = datetime(2026, 10, 25, 0, 59, 57, tzinfo=timezone.utc)
        log = lines_of(lambda at, status: haproxy(
            at + timedelta(hours=2 if at.hour == 0 else 1), status), start)
        result = self.replay(log, "--time-zone", "Europe/Berlin")
        self.assertEqual(result["transitions"][0]["time"], "2026-10-25T01:00:01.250Z")
        self.assertIn("--time-zone",
                      self.squall("replay", "log.jsonl", "--config", self.config).stdout)
        self.assertIn("no zone", self.refusal(log, "--time-zone", "Berlin"))
        with mock.patch.dict(os.environ, TZDIR=str(self.folder / "none")):
            self.assertIn("install tzdata", self.refusal(log, "--time-zone", "Europe/Berlin"))

    def test_an_nginx_format_as_it_stands_in_the_config(self):
        log = lines_of(lambda at, status: f'{at.timestamp() + 0.25:.3f}\t"GET / HTTP/1.1" '
                                          f"{status} rt=0.250")
        self.assert_usual(self.replay(log, "--format", "log_format main '$msec\\t\"$request\" '\n"
                                                       "  '$status rt=${request_time}';"))
        self.assertIn("does not fit", self.refusal(log, "--format", "$msec $status"))
        self.assertIn("single quotes", self.refusal(log, "--format", " - "))

    def test_what_cannot_be_read_is_explained(self):
        self.assertIn("$request_time", self.refusal(
            '::1 - - [10/Mar/2026:14:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl"\n'))
        cut = lines_of(lambda at, status: istio(at, status)[:None if status == 200 else 90])
        self.assertRegex(self.refusal(cut), ":3: .*Istio")
        self.assertIn("4 of the 4", self.refusal(cut, "--skip-bad-lines"))


class DoubtTest(ReplayTest):
    def said(self, log, *flags):
        return self.squall("replay", self.write("log", log), "--config", self.config, *flags).stdout

    def test_a_path_matches_without_its_query(self):
        log = lines_of(istio) + lines_of(
            lambda at, _: istio(at, 200, request="GET /health?deep=1 HTTP/1.1"))
        for condition in ("path!=/health", "path!=*deep=1"):
            result = self.replay(log, "--where", condition)
            self.assert_usual(result)
            self.assertEqual(result["log"]["unwanted_lines"], 11)
            self.assertNotIn("idle_conditions", result["log"])
        self.assertIn("path!=health left out nothing", self.said(log, "--where", "path!=health"))
        self.assertIn("response_code", self.refusal(log, "--where", "status=503"))

    def test_an_authority_or_a_service_names_the_dependency(self):
        text = lines_of(lambda at, status: f'[{iso(at)}] "GET / HTTP/1.1" {status} - 0 1 250 250 '
                                           '"-" "curl" "id" "NAME" "10.0.0.7:80"')
        rows = lines_of(lambda at, status: f"{iso(at)},250,{status},NAME")
        for field, header, body in (("authority", "", text),
                                    ("Service", "start,duration_ms,status,Service\n", rows)):
            log = header + body.replace("NAME", "pay") + body.replace("NAME", "stock")
            self.assertIn(f"--where {field}=", self.refusal(log))
            self.assert_usual(self.replay(log, "--cluster", "pay"))
            self.assert_usual(self.replay(header + body.replace("NAME", "name", 1)))
            self.assertEqual(self.replay(log, "--where", f"{field}=*")["summary"]["calls"], 22)

    def test_several_pods_on_one_breaker(self):
        log = "".join(lines_of(lambda at, status, pod=pod: f"[pod/{pod}/p] {istio(at, status)}")
                      for pod in "ab")
        self.assertIn("give --by pod", self.said(log))
        self.assertNotIn("warning", self.said(log, "--by", "pod"))
        self.assertNotIn("warning", self.said(log, "--where", "pod=a"))

    def test_a_unit_in_which_most_calls_time_out(self):
        self.config = self.write("slow.json", '{"breaker": {}, "timeout": {"attempt": "200ms"}}')
        self.assertIn("probably the wrong one", self.said(log_of()))
        self.assertNotIn("warning", self.said(log_of(), "--duration-unit", "ms"))

    def test_a_long_outage_hides_no_later_one(self):
        log = "".join(istio(START + timedelta(seconds=second),
                            503 if second < 200 or 600 <= second < 603 else 200) + "\n"
                      for second in range(620))
        self.assertRegex(self.said(log), r"14:00:02.250Z +\S+ +40 +3 failures in a row\n"
                                         r" +\S+14:10:02.250Z +\S+14:10:02.250Z +1 ")


class TableTest(ReplayTest):
    def test_json_after_a_collectors_prefix(self):
        for prefix, field in (("[pod/shop-1/istio-proxy] ", "pod=shop-1"),
                              ("2026-03-10T14:00:00.1Z stdout F ", "duration=250"),
                              ("Mar  9 14:00:00 lb1 envoy[7]: ", "syslog_host=lb1")):
            with self.subTest(prefix):
                message = '[2026-03-10 14:00:00.000][7][info][main] runtime: {"layers": []}\n'
                lines = [message, *log_of().splitlines(True), message]
                result = self.replay("".join(prefix + line for line in lines), "--where", field)
                self.assert_usual(result)
                self.assertEqual(result["log"]["other_lines"], 2)

    def test_a_total_row_is_no_call(self):
        rows = lines_of(lambda at, status: f"{iso(at)},250,{status},1")
        self.assert_usual(self.replay(f"start,duration_ms,status,count\n{rows}Total,2750,,11\n"))

    def test_a_fraction_before_the_half_of_the_day(self):
        rows = lines_of(lambda at, status: f'"{at:%m/%d/%Y, %I:%M:%S}.250 PM",250,{status}')
        self.assert_usual(self.replay(f"end,duration_ms,status\n{rows}", "--time-format",
                                      "%m/%d/%Y, %I:%M:%S %p"))

    def test_csv_as_it_is_exported(self):
        for header, row, flags in (
            ("start_time,duration,response_code", lambda at, status: f"{iso(at)},250,{status}", ()),
            ('\ufeffsep=;\r\nPayments, March\r\n\r\nStart Time;Latency (s);Status;Note',
             lambda at, status: f'{at:%d.%m.%Y %T};0,25;{status};"a;\n""b"""\r\n;;;\r', ()),
            ('"@timestamp",status,"http.response.status_code","event.duration"',
             lambda at, status: f'"{at:%b %d, %Y @ %T}.250",info,{status},250000000',
             ("--time-is", "end", "--duration-unit", "ns")),
            ("start,duration_us,status", lambda at, status: f'{iso(at)},"250,000.0",{status}', ()),
            ("Start\tEnd\tHTTP status", lambda at, status: f"{at:%m/%d/%Y %T}\t"
             f"{at:%m/%d/%Y %T}.25\t{status}", ("--time-format", "%m/%d/%Y %T")),
        ):
            with self.subTest(header):
                self.assert_usual(self.replay(f"{header}\n{lines_of(row)}".encode(), *flags))

    def test_it_asks_where_a_column_is_ambiguous(self):
        for header, row, words in (
            ("timestamp,duration,status", "2026-03-10 14:00:00,250,200", "--time-is"),
            ("start,latency,elapsed,status", "2026-03-10 14:00:00,1,2,200", "--duration-field"),
            ("start,duration,status,status", "2026-03-10 14:00:00,1,200,503", "--status-field"),
            ("start,duration,status", "2026-03-10 14:00:00,0.25,200", "--duration-unit"),
            ("start,duration,status", "03/10/2026 14:00:00,250,200", "--time-format"),
            ("start,duration,status", "1.77315E+12,250,200", "rounded"),
            ("start,duration_ms,status", '2026-03-10 14:00:00,"1,250",200', "thousands"),
            ("start;duration_ms;status", "2026-03-10 14:00:00;1.250;200", "thousands"),
            ("start,duration_ms,status", "2026-03-10 14:00:00,0,25,200", "more cells"),
            ("start,duration_ms,status,Count", "2026-03-10 14:00:00,250,200,97", "not to be one"),
            ("start,duration_ms,status", "46091.58333,250,200", "count of days"),
            ("start,duration,status", "2026-03-10 14:00:00,114000000,200", "in us or ns"),
            ("a,b,c", "2026-03-10 14:00:00,250,200", "--time-field"),
        ):
            with self.subTest(header=header, row=row):
                self.assertIn(words, self.refusal(f"{header}\n{row}\n"))

    def test_json_arrays_and_indented_objects(self):
        calls = [json.loads(line) for line in log_of(
            lambda at, status: envoy(at, status, agent='"]}é', tags=[{"a": []}])).splitlines()]
        for log in (json.dumps(calls), json.dumps(calls, indent=2),
                    "\n".join(json.dumps(call, indent=2) for call in calls),
                    json.dumps([{**call, "padding": "x" * 500000} for call in calls])):
            with self.subTest(log[:20]):
                self.assert_usual(self.replay(log))
        self.assertIn("ends before", self.refusal(json.dumps(calls)[:-1]))

    def test_nginxs_names_need_no_flags(self):
        log = log_of(lambda at, status: {"msec": at.timestamp() + 0.25, "request_time": "0.250",
                                         "status": status})
        self.assert_usual(self.replay(log))
        self.assertIn("--time-is end", self.squall("replay", "log.jsonl", "--config", self.config,
                                                   "--time-field", "msec").stdout)


class FilesTest(ReplayTest):
    def test_several_files_of_any_format_in_any_order(self):
        texts, objects = lines_of(envoy_text).splitlines(True), log_of().splitlines(True)
        old = b"".join(gzip.compress(text.encode()) for text in texts[:4])
        result = self.replay("".join(objects[4:]), self.write("log.1.gz", old), self.write("0", ""))
        self.assert_usual(result)
        self.assertFalse(result["log"]["files_overlap"])
        self.assertIn("cut short", self.refusal(old[:-9]))
        self.assertIn("twice", self.refusal(log_of(), "./log.jsonl"))

    def test_each_replica_has_its_own_breaker(self):
        healthy = self.write("b.log", lines_of(lambda at, _: istio(at, 200)))
        shared = self.replay(lines_of(istio), healthy)
        self.assertEqual((shared["transitions"], shared["log"]["files_overlap"]), ([], True))
        apart = self.replay(lines_of(istio), healthy, "--by", "file")
        self.assert_usual(apart)
        self.assertEqual({one["replica"] for one in apart["transitions"]}, {"log.jsonl"})
        mesh = self.result("replay", healthy, "log.jsonl", "--by", "file", "--config",
                           self.write("mesh.yaml", OUTLIERS))
        self.assertEqual([one["replica"] for one in mesh["transitions"]], ["log.jsonl"])
        self.assertIn('"upstream_host"', self.refusal(lines_of(istio), "--by", "upstream_hots"))

    def test_where_picks_a_cluster_or_a_route(self):
        log = (lines_of(istio) + lines_of(lambda at, _: istio(at, 200, cluster="inbound|80||")) +
               lines_of(lambda at, _: istio(at, 200, request="GET /health HTTP/1.1")))
        self.assertIn("--where upstream_cluster=", self.refusal(log))
        self.assert_usual(self.replay(log, "--where", "upstream_cluster=*payments",
                                      "--where", "path!=/health"))
        self.assertIn('"route_name"', self.refusal(log, "--where", "route_nam=x"))
        self.assertIn("none of its 33", self.refusal(log, "--where", "path=/x"))
