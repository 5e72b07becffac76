/* Hashing: counts the words of a text in a table with open addressing. */
#include "../driver.h"

enum { SIZE = 500000, PASSES = 4, BUCKETS = 1 << 13 };

typedef struct {
    const unsigned char *word;
    uint32_t length;
    uint32_t count;
} Bucket;

static int holds(const Bucket *bucket, const unsigned char *word, uint32_t length) {
    uint32_t same = 0;
    while (bucket->length == length && same < length && bucket->word[same] == word[same]) {
        same++;
    }
    return same == length;
}

static Bucket *find(Bucket *table, const unsigned char *word, uint32_t length) {
    uint64_t hash = checksum(CHECKSUM_START, word, length);
    for (uint64_t index = hash ^ hash >> 32;; index++) {
        Bucket *bucket = &table[index % BUCKETS];
        if (!bucket->word || holds(bucket, word, length)) {
            return bucket;
        }
    }
}

static void count_words(Bucket *table, const unsigned char *text) {
    uint32_t start = 0;
    for (uint32_t at = 0; at < SIZE; at++) {
        if (text[at] < 'a') {
            Bucket *bucket = find(table, text + start, at - start);
            *bucket = (Bucket){text + start, at - start, bucket->count + 1};
            start = at + 1;
        }
    }
}

int main(int argc, char **argv) {
    static Bucket table[BUCKETS];
    unsigned char *text = make_text(SIZE);
    int64_t started = cpu_nanoseconds();
    uint64_t sum = 0;
    for (int round = rounds(argc, argv); round > 0; round--) {
        for (int pass = 0; pass < PASSES; pass++) {
            count_words(table, text);
        }
        for (int index = 0; index < BUCKETS; index++) {
            sum = sum * 31 + table[index].count;
        }
    }
    report("words", sum, started);
    free(text);
    return 0;
}
