/* YAML, flattened as Spring does it: with anchors, merge keys and several documents. */
#include <ctype.h>
#include <yaml.h>

#include "base/buffer.h"
#include "plan/properties.h"

/* libyaml's time grows with the square of each of the first two. */
#define DEPTH_LIMIT 64
#define ANCHOR_LIMIT 1000
#define VISIT_LIMIT 1000000

#define TAMED_MARK '^'

struct flattener {
    const struct properties_source *source;
    yaml_document_t document;
    struct buffer name;
    int owner_line;
    size_t visits;
};

/* Maven fills in @name@ before Spring reads the file. As it stands it is no YAML, so its first @
 * becomes a character that may start a value. */
static struct buffer tame_build_tokens(struct slice text)
{
    struct buffer out = {0};
    buffer_append(&out, text);
    for (size_t i = 2; i < out.length; i++) {
        if (out.data[i] != '@' || out.data[i - 1] != ' ' || !strchr(":- ", out.data[i - 2]))
            continue;
        size_t end = i + 1;
        while (isalnum((unsigned char)out.data[end]) ||
               (out.data[end] && strchr("._-", out.data[end])))
            end++;
        if (end > i + 1 && out.data[end] == '@')
            out.data[i] = TAMED_MARK;
    }
    return out;
}

static bool fail_to_parse(const struct properties_source *source, const yaml_parser_t *parser)
{
    int line = (int)parser->problem_mark.line + 1;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += source->text.data[i] == '\n';
    const char *rest = parser->buffer.pointer ? (const char *)parser->buffer.pointer : "";
    bool is_at_tab = *rest == '\t';
    if (*rest == '`')
        return properties_fail_at(source, line,
                                  "nothing in YAML starts with `; is this a Markdown fence?");
    if (parser->context && parser->context_mark.line != parser->problem_mark.line && !is_at_tab)
        return properties_fail_at(source, line, "%s (%s on line %zu)", parser->problem,
                                  parser->context, parser->context_mark.line + 1);
    return properties_fail_at(source, line, "%s",
                              is_at_tab         ? "YAML is indented with spaces, and this is a tab"
                              : parser->problem ? parser->problem
                                                : "this is not YAML");
}

static void start_parser(yaml_parser_t *parser, const struct buffer *text)
{
    int is_ready = yaml_parser_initialize(parser);
    INVARIANT(is_ready);
    yaml_parser_set_input_string(parser, (const unsigned char *)buffer_slice(text).data,
                                 text->length);
}

static bool check_limits(const struct properties_source *source, const struct buffer *text)
{
    yaml_parser_t parser;
    yaml_event_t event;
    int depth = 0, anchors = 0;
    start_parser(&parser, text);
    for (bool is_done = false; !is_done && !error_is_set(source->error);
         yaml_event_delete(&event)) {
        if (!yaml_parser_parse(&parser, &event))
            fail_to_parse(source, &parser);
        bool opens =
            event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
        depth +=
            opens - (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT);
        /* The anchor comes first in the data of all three. */
        anchors += (opens || event.type == YAML_SCALAR_EVENT) && event.data.scalar.anchor;
        if (depth > DEPTH_LIMIT || anchors > ANCHOR_LIMIT)
            properties_fail_at(source, (int)event.start_mark.line + 1,
                               "a file may nest %d deep, and have %d anchors", DEPTH_LIMIT,
                               ANCHOR_LIMIT);
        is_done = event.type == YAML_STREAM_END_EVENT;
    }
    yaml_parser_delete(&parser);
    return !error_is_set(source->error);
}

static struct slice text_of(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return NO_SLICE;
    return (struct slice){(const char *)node->data.scalar.value, node->data.scalar.length};
}

static int line_of(const yaml_node_t *node)
{
    return (int)node->start_mark.line + 1;
}

static yaml_node_t *node_at(struct flattener *flattener, int index)
{
    return yaml_document_get_node(&flattener->document, index);
}

static bool may_visit(struct flattener *flattener, int line, int depth)
{
    if (depth > DEPTH_LIMIT || ++flattener->visits > VISIT_LIMIT)
        properties_fail_at(flattener->source, line,
                           "the aliases here refer to themselves, or stand for too much");
    return !error_is_set(flattener->source->error);
}

struct seen_key {
    struct table_entry entry;
    const yaml_node_t *mapping;
    const yaml_node_t *key;
};

static void flatten(struct flattener *flattener, const yaml_node_t *node, int line, int depth);

static size_t count_parts(struct slice name)
{
    size_t count = name.length > 0;
    for (size_t i = 0; i < name.length; i++)
        count += name.data[i] == '.';
    return count;
}

static void flatten_pair(struct flattener *flattener, const yaml_node_t *mapping,
                         const yaml_node_pair_t *pair, struct table *seen, int depth)
{
    const yaml_node_t *key = node_at(flattener, pair->key);
    struct slice name = text_of(key);
    struct table_entry *found = name.data ? table_find(seen, name) : NULL;
    const struct seen_key *earlier = found ? CONTAINER_OF(found, struct seen_key, entry) : NULL;
    if (!name.data)
        properties_fail_at(
            flattener->source, line_of(key),
            "a key must be plain text; is this a template that was never filled in?");
    else if (earlier && earlier->mapping == mapping && earlier->key != key)
        properties_fail_at(flattener->source, line_of(key),
                           "\"%.*s\" is on line %d already, and Spring refuses a repeated key",
                           SLICE_ARGS(name), line_of(earlier->key));
    if (!name.data || earlier)
        return;
    struct seen_key *entry = NEW(struct seen_key);
    *entry = (struct seen_key){.mapping = mapping, .key = key};
    table_add(seen, &entry->entry, name);

    size_t length = flattener->name.length;
    if (count_parts(buffer_slice(&flattener->name)) <= PART_OWNER)
        flattener->owner_line = line_of(key);
    buffer_format(&flattener->name, length ? ".%.*s" : "%.*s",
                  SLICE_ARGS(slice_first(name, PROPERTY_NAME_LIMIT + 1)));
    flatten(flattener, node_at(flattener, pair->value), line_of(key), depth + 1);
    flattener->name.length = length;
}

/* A mapping's own keys come first, so that they win over those that it merges in. */
static void flatten_mapping(struct flattener *flattener, const yaml_node_t *node,
                            struct table *seen, int depth)
{
    if (!may_visit(flattener, line_of(node), depth))
        return;
    if (node->type == YAML_SEQUENCE_NODE) {
        for (yaml_node_item_t *item = node->data.sequence.items.start;
             item < node->data.sequence.items.top; item++)
            flatten_mapping(flattener, node_at(flattener, *item), seen, depth + 1);
        return;
    }
    if (node->type != YAML_MAPPING_NODE) {
        properties_fail_at(flattener->source, line_of(node), "<< can merge in only a mapping");
        return;
    }
    for (int merges = 0; merges < 2; merges++) {
        for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             pair < node->data.mapping.pairs.top && may_visit(flattener, line_of(node), depth);
             pair++) {
            if (slice_is(text_of(node_at(flattener, pair->key)), "<<") != merges)
                continue;
            if (merges)
                flatten_mapping(flattener, node_at(flattener, pair->value), seen, depth + 1);
            else
                flatten_pair(flattener, node, pair, seen, depth);
        }
    }
}

/* What a value with no quotes stands for. YAML lets a whole number have underscores: 60_000. */
static void append_plain(struct buffer *out, struct slice text)
{
    if (slice_is(text, "~") || slice_matches(text, SLICE("null")))
        return;
    bool is_number = text.length && isdigit((unsigned char)text.data[0]) &&
                     strspn(text.data, "0123456789_") == text.length;
    for (size_t i = 0; i < text.length; i++)
        if (!is_number || text.data[i] != '_')
            buffer_append(out, (struct slice){&text.data[i], 1});
    if (out->length && out->data[0] == TAMED_MARK && out->data[out->length - 1] == '@')
        out->data[0] = '@';
}

static void add_leaf(struct flattener *flattener, const yaml_node_t *node, int line)
{
    struct properties *properties = flattener->source->properties;
    struct buffer value = {0};
    if (node->type == YAML_SCALAR_NODE)
        (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? append_plain
                                                            : buffer_append)(&value, text_of(node));
    if (properties_add(flattener->source, buffer_slice(&flattener->name), buffer_slice(&value),
                       line))
        properties->items[properties->count - 1]->owner_line = flattener->owner_line;
    buffer_deinit(&value);
}

static void flatten(struct flattener *flattener, const yaml_node_t *node, int line, int depth)
{
    if (!may_visit(flattener, line, depth))
        return;
    size_t length = flattener->name.length, count = flattener->source->properties->count;
    if (node->type == YAML_MAPPING_NODE) {
        struct table seen = {0};
        flatten_mapping(flattener, node, &seen, depth);
        table_free_entries(&seen);
    } else if (node->type == YAML_SEQUENCE_NODE) {
        const yaml_node_item_t *items = node->data.sequence.items.start;
        for (ptrdiff_t i = 0; i < node->data.sequence.items.top - items; i++) {
            buffer_format(&flattener->name, "[%td]", i);
            flatten(flattener, node_at(flattener, items[i]), line_of(node_at(flattener, items[i])),
                    depth + 1);
            flattener->name.length = length;
        }
    }
    if (length && flattener->source->properties->count == count)
        add_leaf(flattener, node, line);
}

/* Returns false at the end of the file. */
static bool read_document(const struct properties_source *source, yaml_parser_t *parser,
                          size_t *visits)
{
    struct flattener flattener = {.source = source, .visits = *visits};
    if (!yaml_parser_load(parser, &flattener.document))
        return fail_to_parse(source, parser);
    const yaml_node_t *root = yaml_document_get_root_node(&flattener.document);
    bool has_root = root != NULL;
    source->properties->documents++;
    if (root && root->type == YAML_MAPPING_NODE)
        flatten(&flattener, root, line_of(root), 0);
    else if (root && (root->type != YAML_SCALAR_NODE || text_of(root).length))
        properties_fail_at(
            source, line_of(root),
            "expected lines of \"name: value\"; a file of name=value must end in .properties");
    *visits = flattener.visits;
    yaml_document_delete(&flattener.document);
    buffer_deinit(&flattener.name);
    return has_root && !error_is_set(source->error);
}

void properties_read_yaml(const struct properties_source *source)
{
    struct buffer text = tame_build_tokens(source->text);
    if (check_limits(source, &text)) {
        yaml_parser_t parser;
        size_t visits = 0;
        start_parser(&parser, &text);
        while (read_document(source, &parser, &visits))
            continue;
        yaml_parser_delete(&parser);
    }
    buffer_deinit(&text);
}
