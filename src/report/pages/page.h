/* A result that has no scenarios, as paragraphs, tables and code: plain, in Markdown or in HTML. */
#pragma once

#include <jansson.h>

#include "report/grid.h"

/* Rows past this are only in the JSON result. */
#define PAGE_ROW_LIMIT 40

enum page_style { PAGE_PLAIN, PAGE_MARKDOWN, PAGE_HTML };

struct page {
    struct buffer *out;
    enum page_style style;
    bool is_brief; /* Only what went wrong, and the conclusion. */
    /* For a plain page: the columns that its tables and its paragraphs must fit, or 0 for any. */
    size_t table_width;
    size_t text_width;
    const char *program; /* How Squall was called, if that is known. */
};

void page_of_result(const struct page *page, const json_t *result);

/* Its parts, by the kind of result. */
void page_of_findings(const struct page *page, const json_t *result);
void page_of_audit(const struct page *page, const json_t *result);
void page_of_explore(const struct page *page, const json_t *result);
void page_of_replay(const struct page *page, const json_t *result);
void page_of_exec(const struct page *page, const json_t *result);
void page_of_serve(const struct page *page, const json_t *result);
void page_of_sweep(const struct page *page, const json_t *result);
void page_of_builtin_suite(const struct page *page, const json_t *result);

/* What a brief page of a sweep, or of a replay, leaves out. */
void page_of_settings(const struct page *page, const json_t *result);
void page_of_trials(const struct page *page, const json_t *result);
void page_of_outcomes(const struct page *page, const json_t *result);
void page_of_ranks(const struct page *page, const json_t *result);
void page_of_transitions(const struct page *page, const json_t *result);
/* How a log was read, from what `call_log_describe` gave. `reading` may be NULL. */
void page_of_log(const struct page *page, const json_t *reading, double untimed);

/* A paragraph of anyone's text. */
void page_say(const struct page *page, const char *format, ...) PRINTF_LIKE(2, 3);

/* The title of a part, in anyone's text. */
void page_heading(const struct page *page, const char *format, ...) PRINTF_LIKE(2, 3);

/* An error's message after `prefix`, and the last output of the program that it is about. */
void page_error(const struct page *page, const char *prefix, const json_t *error);

/* Lines that are shown as they are. */
void page_code(const struct page *page, struct slice lines);

/* A line after `prefix`, of a command whose first word is "squall". */
void page_append_command(const struct page *page, struct buffer *lines, const char *prefix,
                         const char *command);

/* Frees the grid, and unless the page is brief, shows it. */
void page_grid(const struct page *page, struct grid *grid);

/* What an import could not use. */
void page_remarks(const struct page *page, const json_t *remarks);
