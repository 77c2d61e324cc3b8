/* Reading HTTP/1, with the input cut at every byte. */
#include <ctype.h>
#include <stdlib.h>

#include "codec/http_reader.h"
#include "support/transcript.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

TEST(requests_are_read)
{
    static const struct {
        const char *bytes, *transcript;
    } cases[] = {
        {GET "A:\t b c \r\nEmpty:\r\nA: d\r\n\r\n", "GET / {Host: h, A: b c, Empty: , A: d} ."},
        {POST "Content-Length: 5\r\n\r\nhello", "POST / {Host: h} hello."},
        {POST "Content-Length: 0\r\n\r\n", "POST / {Host: h} ."},
        {POST "Content-Length: 5\r\n\r\nhel", "POST / {Host: h} hel..."},
        {POST "\r\n", "POST / {Host: h} ."},
        {POST CHUNKED "2\r\nhe\r\nA;x=y\r\nllo, world\r\n0\r\n\r\n",
         "POST / {Host: h} hello, world."},
        {POST CHUNKED "2\r\nhi\r\n0\r\nSum: 1\r\nEmpty:\r\nHost: x\r\nB: 2\r\n\r\n",
         "POST / {Host: h} hi {Sum: 1, Empty: , B: 2}."},
        {POST "Content-Length: 1\r\n\r\na\r\n" POST CHUNKED "1\r\nb\r\n0\r\n\r\n" GET "\r\n",
         "POST / {Host: h} a.POST / {Host: h} b.GET / {Host: h} ."},
        {"GET / HTTP/1.0\r\n\r\n", "GET / (close) ."},
        {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "GET / ."},
        {GET "Connection: close\r\n\r\n", "GET / {Host: h} (close) ."},
        {GET "Connection: close\t\r\n\r\n", "GET / {Host: h} (close) ."},
        {GET "Connection: Hop\r\nHop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\n\r\n",
         "GET / {Host: h} ."},
        {"GET http://other:81?q HTTP/1.1\r\nHost: h\r\n\r\n", "GET /?q {Host: other:81} ."},
        {"GET https://other/a HTTP/1.1\r\nHost: h\r\n\r\n", "GET /a {Host: other} ."},
        {"BAN / HTTP/1.1\r\nHost: h\r\n\r\n", "BAN / {Host: h} ."},
        {"LIST / HTTP/1.1\r\nHost: h\r\n\r\n", "LIST / {Host: h} ."},
        {"QUERY / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nhi", "QUERY / {Host: h} hi."},
        {"GET /café?q=ü HTTP/1.1\r\nHost: h\r\n\r\n", "GET /café?q=ü {Host: h} ."},
        {"OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n", "OPTIONS * {Host: h} ."},
        {GET WEBSOCKET "frames", "GET / {Host: h, Upgrade: websocket} ~frames"},
        {GET "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n" GET "\r\n",
         "GET / {Host: h} .GET / {Host: h} ."},
        {POST "Content-Length: 2\r\n" WEBSOCKET "hi" GET "\r\n",
         "POST / {Host: h} hi.GET / {Host: h} ."},
    };
    EACH_CASE (row, cases)
        assert_reads(NULL, row->bytes, row->transcript);
}

TEST(responses_are_read)
{
    static const struct {
        const char *method, *bytes, *transcript;
    } cases[] = {
        {"GET", OK "Content-Length: 2\r\n\r\nhi", "200 hi."},
        {"GET", OK "X-A : a\r\nB: b : c\r\nC\t :\r\nContent-Length: 2\r\n\r\nhi",
         "200 {X-A: a, B: b : c, C: } hi."},
        {"GET", OK "Connection : close\r\n" CHUNKED "2\r\nhi\r\n0\r\n\r\n", "200 (close) hi."},
        {"GET", OK "Content-Length: 3\r\n\r\nhi", "200 hi..."},
        {"GET", "HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n", "200 ."},
        {"GET", OK CHUNKED "2\r\nhi\r\n0\r\nSum: 1\r\n\r\n", "200 hi {Sum: 1}."},
        {"GET", OK CHUNKED "2\r\nhi\r\n", "200 hi..."},
        {"GET", OK "\r\nuntil\r\n\r\nclosed", "200 (close) until\r\n\r\nclosed."},
        {"GET", "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", "200 (close) hi."},
        {"GET", OK "Connection: close\t\r\nContent-Length: 2\r\n\r\nhi", "200 (close) hi."},
        {"GET",
         "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early\r\nLink: a\r\n\r\n" OK
         "Content-Length: 2\r\n\r\nhi",
         "100 103 {Link: a} 200 hi."},
        {"GET", "HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n", "204 ."},
        {"GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n", "304 ."},
        {"GET", "HTTP/1.1 304 Not Modified\r\n" CHUNKED, "304 ."},
        {"HEAD", OK "Content-Length: 5\r\n\r\n" OK CHUNKED OK "\r\n", "200 .200 .200 ."},
        {"UPGRADE", "HTTP/1.1 101 Switching\r\n" WEBSOCKET "frames",
         "101 {Upgrade: websocket} ~frames"},
        {"UPGRADE", OK "Content-Length: 2\r\n" WEBSOCKET "no", "200 no."},
    };
    EACH_CASE (row, cases)
        assert_reads(row->method, row->bytes, row->transcript);
}

TEST(chunk_extensions_are_read_and_dropped)
{
    static const char *const extensions[] = {
        ";a",
        ";a=b;c=d",
        "; a=b",
        " ;\ta = b ; c",
        ";a ;b",
        ";a=\"b; c=\\\"é\\\\\"",
        ";a=\"\";b=\"0\"",
    };
    EACH_CASE (extension, extensions) {
        const char *body = text(CHUNKED "2%s\r\nhe\r\n03%s\r\nllo\r\n0%s\r\nSum: 1\r\n\r\n",
                                *extension, *extension, *extension);
        assert_reads(NULL, text(POST "%s" GET "\r\n", body),
                     "POST / {Host: h} hello {Sum: 1}.GET / {Host: h} .");
        assert_reads("GET", text(OK "%s", body), "200 hello {Sum: 1}.");
    }
}

TEST(keep_alive_gives_the_idle_limit)
{
    static const struct {
        const char *value;
        int64_t limit_ns;
    } cases[] = {
        {"timeout=5", 5 * SECOND},
        {"max=100, Timeout = \"2\"", 2 * SECOND},
        {"timeout=1.5", SECOND},
        {"timeout=0", 1},
        {"timeout=99999999999999999999", DURATION_MAX / SECOND * SECOND},
        {"max=5, timeout, timeout=-1", 0},
    };
    EACH_CASE (row, cases) {
        struct http_framing framing;
        const char *problem;
        head_release(http_parse_head(slice_of(text(OK "Keep-Alive: %s\r\n\r\n", row->value)),
                                     &(struct head){0}, &framing, &problem));
        assert_null(problem);
        assert_int_equal(framing.idle_limit_ns, row->limit_ns);
    }
}

TEST(a_malformed_first_line_or_host_is_refused)
{
    static const struct {
        const char *method, *bytes;
    } cases[] = {
        {NULL, "GET /\r\n\r\n"},
        {NULL, "GET  / HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "GET /a b HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "GET /a\tb HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "GET / HTTP/2.0\r\nHost: h\r\n\r\n"},
        {NULL, "GET / HTTP/1.1\nHost: h\n\n"},
        {NULL, "GET / HTTP/1.1\r\n\r\n"},
        {NULL, GET "A : b\r\n\r\n"},
        {NULL, "G(T / HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, " / HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "GET /a\rb HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "GET /\x7f HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "PING\r\n"},
        {NULL, GET "Host: other\r\n\r\n"},
        {NULL, "GET ftp://h/ HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "CONNECT h:443 HTTP/1.1\r\nHost: h\r\n\r\n"},
        {NULL, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"},
        {NULL, "\x16\x03\x01"},
        {NULL, "POST / HTTP/1.0\r\n" CHUNKED "0\r\n\r\n"},
        {"GET", "HTTP/1.1 2 OK\r\n\r\n"},
        {"GET", "HTTP/1.1 099 OK\r\n\r\n"},
        {"GET", "HTTP/1.1 2000 OK\r\n\r\n"},
        {"GET", "HTTP/1.1 200 O\rK\r\n\r\n"},
        {"GET", "HTTP/1.1 101 Switching\r\n" WEBSOCKET},
        {"GET", "SSH-2"},
    };
    EACH_CASE (row, cases)
        assert_reads(row->method, row->bytes, "!");
}

TEST(a_malformed_or_ambiguous_header_is_refused_before_the_head_is_passed_on)
{
    static const char *const headers[] = {
        "A: b\r\n folded",
        "A: b\r\n\tfolded: c",
        ": no name",
        "No colon",
        " A: b",
        "A B: c",
        "Transfer-Encoding : chunked",
        "Transfer-Encoding\t: chunked",
        "A: b\nC: d",
        "A: b\rC: d",
        "A: \x01",
        "Content-Length: 5\r\nContent-Length: 5",
        "Content-Length: 5\r\nContent-Length: 6",
        "Content-Length: 5, 5",
        "Content-Length: +5",
        "Content-Length: -1",
        "Content-Length: 0x5",
        "Content-Length: 5 5",
        "Content-Length:",
        "Content-Length : 5",
        "Content-Length: 5\t",
        "Transfer-Encoding: chunked\t ",
        "Content-Length: 18446744073709551621",
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 5",
        "Transfer-Encoding:\r\nContent-Length: 5",
        "Content-Length: 5\r\nTransfer-Encoding:",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: identity",
        "Transfer-Encoding: xchunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: chunked, identity",
        "Transfer-Encoding:\r\n chunked",
    };
    EACH_CASE (header, headers) {
        assert_reads(NULL, text(POST "%s\r\n\r\n0\r\n\r\n", *header), "!");
        assert_reads("GET", text(OK "%s\r\n\r\n0\r\n\r\n", *header), "!");
    }
}

/* Values are read eight bytes at a time, so each byte is tried at each place. */
TEST(names_and_values_may_hold_just_the_bytes_that_rfc_9110_allows)
{
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        bool fits_name = byte && byte < 0x80 && (isalnum(byte) || strchr("!#$%&'*+-.^_`|~", byte));
        bool fits_value = byte == '\t' || (byte >= ' ' && byte != 0x7f);
        for (size_t at = 0; at < 17; at++) {
            char bytes[] = "seventeen-letters";
            struct slice all = slice_of(bytes);
            bytes[at] = (char)byte;
            assert_int_equal(token_length(all), fits_name ? all.length : at);
            assert_int_equal(field_value_length(all), fits_value ? all.length : at);
        }
    }
}

TEST(blanks_and_letter_case_in_the_framing_never_give_another_body)
{
    static const char *const messages[] = {
        "transfer-encoding:CHUNKED\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        "Transfer-Encoding: \tchunked \r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        "Content-Length:\t002 \r\n\r\nhi",
    };
    EACH_CASE (message, messages) {
        const char *response = text(OK "%s", *message), *request = text(POST "%s", *message);
        assert_reads("GET", response, "200 hi.");
        assert_reads(NULL, request, "POST / {Host: h} hi.");
    }
}

TEST(malformed_chunks_and_trailers_never_end_a_message)
{
    static const char *const bodies[] = {
        "x\r\n",
        "\r\n2\r\nhi\r\n0\r\n\r\n",
        "-2\r\nhi\r\n0\r\n\r\n",
        "0x2\r\nhi\r\n0\r\n\r\n",
        "10000000000000002\r\nhi\r\n0\r\n\r\n",
        "2\nhi\r\n0\r\n\r\n",
        "2\rxhi\r\n0\r\n\r\n",
        "2;a\nb\r\nhi\r\n0\r\n\r\n",
        "2;a=\"b\nc\"\r\nhi\r\n0\r\n\r\n",
        "2;a=\"b\r\nhi\r\n0\r\n\r\n\"\r\nhi\r\n0\r\n\r\n",
        "2;a=\"b\\\r\nhi\r\n0\r\n\r\n",
        "2;a=\"b\"c\r\nhi\r\n0\r\n\r\n",
        "2;a=b\rc\r\nhi\r\n0\r\n\r\n",
        "2;a b\r\nhi\r\n0\r\n\r\n",
        "2;a=\r\nhi\r\n0\r\n\r\n",
        "2;\r\nhi\r\n0\r\n\r\n",
        ";a\r\n\r\n",
        "0 2\r\nhi\r\n0\r\n\r\n",
        "2\r\nhi\r\n0;a\n\r\n",
        "2\r\nhiya0\r\n\r\n",
        "2\r\nhi\n0\r\n\r\n",
        "0\r\n\rx",
        "0\r\nNo colon\r\n\r\n",
        "0\r\n: no name\r\n\r\n",
        "0\r\nA: b\nC: d\r\n\r\n",
        "0\r\n\n",
        "0\r\nA: b\r\n\n",
        "0\r\nA: b\r\n C: d\r\n\r\n",
        "0\r\nA : b\r\n\r\n",
    };
    EACH_CASE (body, bodies) {
        assert_refused(NULL, text(POST CHUNKED "%s", *body));
        assert_refused("GET", text(OK CHUNKED "%s", *body));
    }
}

/* RFC 9110, 6.5.1. Versions of llhttp would refuse different ones of these. */
TEST(a_trailer_has_no_say_in_the_framing)
{
    static const char *const fields[] = {"Content-Length: 1", "Content-Length: x",
                                         "Transfer-Encoding: gzip", "Connection: close"};
    EACH_CASE (field, fields)
        assert_reads(NULL,
                     text(POST CHUNKED "2\r\nhi\r\n0\r\nA: b\r\n%s\r\n\r\n" GET "\r\n", *field),
                     "POST / {Host: h} hi {A: b}.GET / {Host: h} .");
}

/* `before`, a value that brings it to `size` bytes in all, and `after`. */
static void assert_padded(const char *before, const char *after, size_t size, const char *glob)
{
    static const size_t piece_sizes[] = {1, 1000, SIZE_MAX};
    char *bytes =
        xformat("%s%0*d%s", before, (int)(size - strlen(before) - strlen(after)), 0, after);
    EACH_CASE (piece_size, piece_sizes) {
        char *transcript = transcribe(NULL, slice_of(bytes), *piece_size, *piece_size);
        assert_holds(slice_matches_glob(slice_of(transcript), slice_of(glob)));
        free(transcript);
    }
    free(bytes);
}

TEST(a_head_may_have_many_fields)
{
    struct buffer bytes = {0}, expected = {0};
    buffer_format(&bytes, GET);
    buffer_format(&expected, "GET / {Host: h");
    for (int i = 0; i < 60; i++) {
        buffer_format(&bytes, "F: %d\r\n", i);
        buffer_format(&expected, ", F: %d", i);
    }
    assert_reads(NULL, text("%s\r\n", bytes.data), text("%s} .", expected.data));
    buffer_deinit(&bytes);
    buffer_deinit(&expected);
}

TEST(a_head_may_take_64_kibibytes_and_no_more)
{
    assert_padded(GET "Long: ", "\r\n\r\n", 64 * KIB, "GET *0} .");
    assert_padded(GET "Long: ", "\r\n\r\n", 64 * KIB + 1, "!large");
    assert_padded("GET /", "", 64 * KIB + 1, "!large");
}

TEST(trailers_and_chunk_extensions_are_bounded_too)
{
    assert_padded(POST CHUNKED "0\r\nLong: ", "\r\n\r\n", 65 * KIB, "*!large");
    assert_padded(POST CHUNKED "0\r\nLong: ", "\r\n\r\n", 64 * KIB, "*0}.");
    assert_padded(POST CHUNKED "0\r\nEndless: ", "", 200 * KIB, "*!large");
    assert_padded(POST CHUNKED "1;endless=", "", 200 * KIB, "*!large");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_are_read),
        cmocka_unit_test(responses_are_read),
        cmocka_unit_test(chunk_extensions_are_read_and_dropped),
        cmocka_unit_test(keep_alive_gives_the_idle_limit),
        cmocka_unit_test(a_malformed_first_line_or_host_is_refused),
        cmocka_unit_test(a_malformed_or_ambiguous_header_is_refused_before_the_head_is_passed_on),
        cmocka_unit_test(names_and_values_may_hold_just_the_bytes_that_rfc_9110_allows),
        cmocka_unit_test(blanks_and_letter_case_in_the_framing_never_give_another_body),
        cmocka_unit_test(malformed_chunks_and_trailers_never_end_a_message),
        cmocka_unit_test(a_trailer_has_no_say_in_the_framing),
        cmocka_unit_test(a_head_may_have_many_fields),
        cmocka_unit_test(a_head_may_take_64_kibibytes_and_no_more),
        cmocka_unit_test(trailers_and_chunk_extensions_are_bounded_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
