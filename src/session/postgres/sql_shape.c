#include "session/postgres/sql_shape.h"

#include <ctype.h>

#include "base/math/random.h"

enum token_kind { TOKEN_SPACE, TOKEN_VALUE, TOKEN_KEPT };

struct lexer {
    struct slice rest;
    bool backslashes_escape;
    bool is_after_escapes; /* The last token was an E'' string, which the next one may continue. */
};

static char at(struct slice text, size_t index)
{
    return (char)(index < text.length ? text.data[index] : '\0');
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_letter(char byte)
{
    return ((byte | ' ') >= 'a' && (byte | ' ') <= 'z') || byte == '_' || byte & 0x80;
}

/* Each of these gives the length of the token that starts `text`. An open one takes the rest. */

static size_t block_comment_length(struct slice text)
{
    size_t length = 2;
    for (size_t depth = 1; depth && length < text.length; length++) {
        bool opens = at(text, length) == '/' && at(text, length + 1) == '*';
        bool closes = at(text, length) == '*' && at(text, length + 1) == '/';
        depth = depth + opens - closes;
        length += opens || closes;
    }
    return length;
}

static size_t line_comment_length(struct slice text)
{
    size_t length = 2;
    while (length < text.length && text.data[length] != '\n' && text.data[length] != '\r')
        length++;
    return length;
}

static size_t quoted_length(struct slice text, bool backslashes_escape)
{
    char quote = text.data[0];
    for (size_t i = 1; i < text.length; i++) {
        if (text.data[i] == quote && at(text, i + 1) != quote)
            return i + 1;
        i += text.data[i] == quote || (backslashes_escape && text.data[i] == '\\');
    }
    return text.length;
}

/* $1, or $tag$ ... $tag$ */
static size_t dollar_length(struct slice text)
{
    size_t length = 1;
    while (is_letter(at(text, length)) || is_digit(at(text, length)))
        length++;
    if (is_digit(at(text, 1)) || at(text, length++) != '$')
        return length - !is_digit(at(text, 1));
    const char *end = memmem(text.data + length, text.length - length, text.data, length);
    return end ? (size_t)(end - text.data) + length : text.length;
}

static size_t number_length(struct slice text)
{
    size_t length = 1;
    for (char byte; (byte = at(text, length)); length++)
        if (!is_digit(byte) && !is_letter(byte) && byte != '.' &&
            !((byte == '-' || byte == '+') && (text.data[length - 1] | ' ') == 'e'))
            break;
    return length;
}

static size_t word_length(struct slice text)
{
    size_t length = 1;
    while (is_letter(at(text, length)) || is_digit(at(text, length)) || at(text, length) == '$')
        length++;
    return length;
}

static enum token_kind measure(struct lexer *lexer, size_t *length)
{
    struct slice rest = lexer->rest;
    char first = at(rest, 0), second = at(rest, 1);
    *length = first == '-' && second == '-'   ? line_comment_length(rest)
              : first == '/' && second == '*' ? block_comment_length(rest)
                                              : (unsigned char)first <= ' ' || first == '\x7f';
    if (*length)
        return TOKEN_SPACE;

    bool has_prefix = second == '\'' && strchr("bnxeBNXE", first);
    lexer->is_after_escapes =
        has_prefix ? (first | ' ') == 'e' : first == '\'' && lexer->is_after_escapes;
    if (has_prefix || first == '\'')
        *length = has_prefix + quoted_length(slice_skip(rest, has_prefix),
                                             lexer->backslashes_escape || lexer->is_after_escapes);
    else if (first == '$')
        *length = dollar_length(rest);
    else if (is_digit(first) || (first == '.' && is_digit(second)))
        *length = number_length(rest);
    if (*length)
        return TOKEN_VALUE;

    *length = first == '"' ? quoted_length(rest, false) : is_letter(first) ? word_length(rest) : 1;
    struct slice word = slice_first(rest, *length);
    return slice_matches(word, SLICE("true")) || slice_matches(word, SLICE("false")) ? TOKEN_VALUE
                                                                                     : TOKEN_KEPT;
}

static void trim_end(struct buffer *buffer)
{
    while (buffer->length && strchr("; ", buffer->data[buffer->length - 1]))
        buffer->length--;
}

/* Only a quoted name can hold one, and a terminal would obey it. */
static void blank_controls(struct buffer *shape)
{
    for (size_t i = 0; i < shape->length; i++)
        if ((unsigned char)shape->data[i] < ' ' || shape->data[i] == '\x7f')
            shape->data[i] = ' ';
}

/* Appends SQL to a buffer with some tokens replaced. What lies between those is copied in one go.
 */
struct copier {
    struct buffer *out;
    const char *copied_to;
};

static void replace(struct copier *copier, struct slice token, struct slice replacement)
{
    buffer_append(copier->out,
                  (struct slice){copier->copied_to, (size_t)(token.data - copier->copied_to)});
    buffer_append(copier->out, replacement);
    copier->copied_to = token.data + token.length;
}

static void rewrite(struct lexer lexer, struct sql_scratch *scratch)
{
    struct copier shape = {&scratch->shape, lexer.rest.data};
    struct copier text = {&scratch->text, lexer.rest.data};
    scratch->shape.length = scratch->text.length = 0;
    for (bool is_after_space = true; lexer.rest.length;) {
        size_t length;
        enum token_kind kind = measure(&lexer, &length);
        struct slice token = slice_first(lexer.rest, length);
        lexer.rest = slice_skip(lexer.rest, token.length);
        if (kind == TOKEN_VALUE) {
            replace(&shape, token, SLICE("?"));
        } else if (kind == TOKEN_SPACE && (is_after_space || token.data[0] != ' ')) {
            replace(&shape, token, is_after_space ? NO_SLICE : SLICE(" "));
            replace(&text, token, is_after_space ? NO_SLICE : SLICE(" "));
        }
        is_after_space = kind == TOKEN_SPACE;
    }
    replace(&shape, lexer.rest, NO_SLICE);
    replace(&text, lexer.rest, NO_SLICE);
    blank_controls(&scratch->shape);
    trim_end(&scratch->shape);
    trim_end(&scratch->text);
    if (!scratch->shape.length)
        buffer_append(&scratch->shape, SLICE(";"));
}

static struct slice first_word(struct slice shape)
{
    while (at(shape, 0) == '(' || at(shape, 0) == ' ')
        shape = slice_skip(shape, 1);
    return is_letter(at(shape, 0)) ? slice_first(shape, word_length(shape)) : SLICE(";");
}

static bool is_among(struct slice word, const char *const *words)
{
    while (*words && !slice_is(word, *words))
        words++;
    return *words != NULL;
}

/* The next word, without its quotes or what qualifies it, as in "stock"."count". */
static struct slice take_name(struct slice *rest)
{
    struct slice name;
    do {
        while (at(*rest, 0) && strchr(" (\".", at(*rest, 0)))
            *rest = slice_skip(*rest, 1);
        name = slice_first(*rest, is_letter(at(*rest, 0)) ? word_length(*rest) : 0);
        *rest = slice_skip(*rest, name.length + (name.length && at(*rest, name.length) == '"'));
    } while (name.length && at(*rest, 0) == '.');
    *rest = slice_trim(*rest);
    return name;
}

/* Whether it holds something like "count = count + ?". */
static bool has_running_total(struct slice shape)
{
    for (struct slice rest = shape; rest.length;) {
        struct slice column = take_name(&rest);
        if (!column.length)
            rest = slice_skip(rest, rest.length > 0);
        if (!column.length || at(rest, 0) != '=')
            continue;
        rest = slice_skip(rest, 1);
        if (slice_matches(take_name(&rest), column) && (at(rest, 0) == '+' || at(rest, 0) == '-'))
            return true;
    }
    return false;
}

/* Only a write that plainly adds to what is there is taken to be unsafe to repeat. */
static bool accumulates(struct slice verb, struct slice shape)
{
    if (slice_is(verb, "INSERT"))
        return !slice_matches_glob_in_any_case(shape, SLICE("*ON CONFLICT*"));
    return slice_is(verb, "UPDATE") && has_running_total(shape);
}

/* The verb of several statements in one says nothing of the rest. */
static unsigned traits_of(struct slice verb, struct slice shape)
{
    if (shape.length > 1 && memchr(shape.data, ';', shape.length))
        return 0;
    if (is_among(verb, (const char *[]){"INSERT", "UPDATE", "DELETE", "MERGE", NULL}))
        return accumulates(verb, shape) ? TRAIT_WRITE : TRAIT_IDEMPOTENT;
    if (is_among(verb, (const char *[]){"SELECT", "SHOW", NULL}))
        return TRAIT_READ | TRAIT_IDEMPOTENT;
    return is_among(verb,
                    (const char *[]){"BEGIN", "START", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE",
                                     "SET", "RESET", "DISCARD", "DEALLOCATE", ";", NULL})
               ? TRAIT_HOUSEKEEPING
               : 0;
}

struct statement sql_read(struct slice sql, bool backslashes_escape, struct sql_scratch *scratch)
{
    rewrite((struct lexer){.rest = sql.data ? sql : SLICE(""),
                           .backslashes_escape = backslashes_escape},
            scratch);
    struct slice shape = buffer_slice(&scratch->shape), text = buffer_slice(&scratch->text);
    struct slice verb = slice_first(first_word(shape), sizeof(scratch->verb));
    for (size_t i = 0; i < verb.length; i++)
        scratch->verb[i] = (char)toupper((unsigned char)verb.data[i]);
    verb.data = scratch->verb;
    verb = slice_is(verb, "END") ? SLICE("COMMIT") : verb;
    return (struct statement){.verb = verb,
                              .shape = shape,
                              .text = text,
                              .digest = random_digest(text),
                              .traits = traits_of(verb, shape)};
}

void sql_scratch_deinit(struct sql_scratch *scratch)
{
    buffer_deinit(&scratch->shape);
    buffer_deinit(&scratch->text);
}

bool sql_commits(struct slice shape)
{
    struct slice verb = first_word(shape);
    return (slice_matches(verb, SLICE("COMMIT")) &&
            !slice_starts_with(shape, SLICE("COMMIT PREPARED"))) ||
           slice_matches(verb, SLICE("END")) ||
           slice_starts_with(shape, SLICE("PREPARE TRANSACTION ?"));
}
