/* Chases pointers: fills a splay tree, and looks keys up in it. */
#include "../driver.h"

enum { NODES = 20000, LOOKUPS = 40000 };

typedef struct Node {
    struct Node *children[2];
    uint32_t key;
} Node;

/* Brings the node with a key, or the last on the way to it, to the root (Sleator and Tarjan, 1985). */
static Node *splay(Node *root, uint32_t key) {
    Node *sides[2] = {NULL, NULL};
    Node **ends[2] = {&sides[0], &sides[1]};
    while (key != root->key) {
        int way = key > root->key;
        Node *child = root->children[way];
        if (child && key != child->key && (key > child->key) == way) {
            root->children[way] = child->children[!way];
            child->children[!way] = root;
            root = child;
            child = root->children[way];
        }
        if (!child) {
            break;
        }
        *ends[!way] = root;
        ends[!way] = &root->children[way];
        root = child;
    }
    for (int side = 0; side < 2; side++) {
        *ends[side] = root->children[side];
        root->children[side] = sides[side];
    }
    return root;
}

static Node *insert(Node *root, Node *node) {
    root = splay(root, node->key);
    if (root->key == node->key) {
        return root;
    }
    int way = node->key > root->key;
    node->children[way] = root->children[way];
    node->children[!way] = root;
    root->children[way] = NULL;
    return node;
}

int main(int argc, char **argv) {
    int64_t started = cpu_nanoseconds();
    static Node nodes[NODES];
    uint64_t state = 1;
    uint64_t sum = 0;
    for (int round = rounds(argc, argv); round > 0; round--) {
        Node *root = NULL;
        for (Node *node = nodes; node < nodes + NODES; node++) {
            *node = (Node){{NULL, NULL}, next_random(&state)};
            root = root ? insert(root, node) : node;
        }
        for (int lookup = 0; lookup < LOOKUPS; lookup++) {
            root = splay(root, next_random(&state));
            sum = sum * 31 + root->key;
        }
    }
    report("tree", sum, started);
    return 0;
}
