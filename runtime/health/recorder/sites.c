/* The process's sites, each kept once and for good. */
#include "health/recorder/sites.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti/terms.h>

#include "base/hash.h"

/* Five of the longest fit a rank's status. */
enum { NAME_BYTES = 48, FILE_BYTES = 240, LINE_BYTES = 16 };
enum { BUCKETS = 4096, MOST_SITES = 65536 };

typedef struct entry {
    struct entry *next;
    size_t bytes;
    char texts[];
} entry_t;

static _Atomic(entry_t *) buckets[BUCKETS];
static _Atomic int site_count;

/* The bytes of the printable UTF-8 character that the text begins with, or 0. */
static size_t printable_bytes(const char *text)
{
    static const uint32_t least[] = {0, ' ', 0xa0, 0x800, 0x10000};
    const unsigned char *byte = (const unsigned char *)text;
    size_t length = *byte < 0x80 ? 1 : *byte < 0xc0 ? 0 : *byte < 0xe0 ? 2 : *byte < 0xf0 ? 3 : 4;
    uint32_t code = length == 1 ? *byte : *byte & (0xffU >> length);

    for (size_t i = 1; i < length; i++) {
        if ((byte[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (byte[i] & 0x3fU);
    }
    return code < least[length] || code == 0x7f || code > 0x10ffff || code >> 11 == 0x1b ? 0
                                                                                         : length;
}

/* Of a text that is too long, the end says more. Returns where the copy ends. */
static char *copy_printable(char *to, const char *text, size_t room)
{
    size_t length = strlen(text);

    if (length >= room) {
        to = stpcpy(to, "...");
        text += length - (room - sizeof "...");
        while ((*text & 0xc0) == 0x80)
            text++;
    }
    for (size_t bytes; *text; text += bytes ?: 1) {
        bytes = printable_bytes(text);
        to = mempcpy(to, bytes ? text : "?", bytes ?: 1);
    }
    *to = '\0';
    return to;
}

/* Without a lock, for the sake of forks. Threads that race may each add the same site. */
static const char *keep(const char *texts, size_t bytes)
{
    _Atomic(entry_t *) *bucket = &buckets[hash_bytes(0, texts, bytes) % BUCKETS];
    entry_t *entry;

    for (entry = *bucket; entry; entry = entry->next)
        if (entry->bytes == bytes && memcmp(entry->texts, texts, bytes) == 0)
            return entry->texts;
    if (site_count >= MOST_SITES || !(entry = malloc(sizeof *entry + bytes)))
        return NULL;
    site_count++;
    entry->next = *bucket;
    entry->bytes = bytes;
    memcpy(entry->texts, texts, bytes);
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry))
        continue;
    return entry->texts;
}

const tutti_site_t *tutti_site_of_elements(const char *name, const char *file, int line,
                                           const char *element, size_t element_bytes)
{
    char texts[NAME_BYTES + FILE_BYTES + LINE_BYTES], unit[2 * NAME_BYTES] = "";

    if (element && element_bytes > 0)
        copy_printable(unit + sprintf(unit, "%zu ", element_bytes), element, NAME_BYTES);

    char *place = copy_printable(texts, name ?: "", NAME_BYTES) + 1;
    char *end = copy_printable(place, file ?: "", FILE_BYTES - strlen(unit));

    if (end > place && line > 0)
        end += sprintf(end, ":%d", line);
    end = stpcpy(end + 1, unit);
    return (const tutti_site_t *)keep(texts, (size_t)(end + 1 - texts));
}

const tutti_site_t *tutti_site(const char *name, const char *file, int line)
{
    return tutti_site_of_elements(name, file, line, NULL, 0);
}

amount_t site_amount(const char *site, uint64_t count, tutti_dtype_t dtype)
{
    amount_t amount;
    char *name;
    uint64_t each = strtoull(site_element(site), &name, 10), all = count * tutti_dtype_size(dtype);

    if (each == 0)
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 " %s", count, tutti_dtype_name(dtype));
    else if (each == 1 || all % each != 0)
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 "%s", all,
                 each == 1 ? name : " bytes");
    else
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 "%s (%" PRIu64 " bytes)", all / each,
                 name, all);
    return amount;
}
