/* The claim protocol of src/acquire/claim.c and src/lease/: three launchers, two cards.
 * Any launcher may crash, or be stopped for good, between any two steps; interleaving covers the
 * stops that end. The queue is left out: it only decides who tries, never who wins.
 *
 * Each of NO_SECOND_READ, TEXT_BEFORE_LOCK and NO_WITHDRAWAL breaks one rule, and must be caught. */
#define N 3
#define BIT(i) (1 << (i))

mtype = { ACTIVE, STOPPED, GONE };
mtype fate[N] = STOPPED;
byte wants[N];                     /* a set of cards */
byte published, locked, confirmed; /* sets of launchers, by the state of their records */
byte listed[N];                    /* the records that a scan has still to read */
byte working;

#define RIVALS(i, j) (i != j && (wants[i] & wants[j]))
#define ALIVE(j) (published & BIT(j) && (locked & BIT(j) || (confirmed & BIT(j) && fate[j] != GONE)))
#define BLOCKS(j, i) (RIVALS(i, j) && ALIVE(j))
#define FOR_ANY(test, i) (test(0, i) || test(1, i) || test(2, i))
#define WORKS_BESIDE(j, i) (RIVALS(i, j) && working & BIT(j))
#define BLOCKS_STOPPED(j, i) (BLOCKS(j, i) && fate[j] == STOPPED)

#define LISTS(j) (listed[_pid] & BIT(j))
#define HOLDS_LOCK(j) ((locked & BIT(j)) != 0)
#define SAYS_CONFIRMED(j) (confirmed & BIT(j) && fate[j] != GONE)
#define RIVAL_BIT(j) (RIVALS(_pid, j) -> BIT(j) : 0)

#ifdef TEXT_BEFORE_LOCK
#define FIRST_LOOK SAYS_CONFIRMED
#define SECOND_LOOK HOLDS_LOCK
#else
#define FIRST_LOOK HOLDS_LOCK
#define SECOND_LOOK SAYS_CONFIRMED
#endif

/* No snapshot: readdir promises only the names that were there all along, in any order, and each
 * record is read in two steps. */
inline read_folder() {
    listed[_pid] = published & (RIVAL_BIT(0) | RIVAL_BIT(1) | RIVAL_BIT(2));
    do
    :: atomic { if :: LISTS(0) -> j = 0 :: LISTS(1) -> j = 1 :: LISTS(2) -> j = 2 fi;
                conflict = conflict || FIRST_LOOK(j) }
       d_step { conflict = conflict || (LISTS(j) && SECOND_LOOK(j));
                listed[_pid] = listed[_pid] & ~BIT(j);
                j = 0 }
    :: !listed[_pid] -> break
    od
}

/* Names are never reused, so a scan that listed this record will not find the next. */
inline withdraw() {
    published = published & ~BIT(_pid);
    locked = locked & ~BIT(_pid);
    for (j : 0 .. N - 1) { listed[j] = listed[j] & ~BIT(_pid) }
    j = 0
}

inline end_process(i) {
    locked = locked & ~BIT(i);
    working = working & ~BIT(i);
    listed[i] = 0;
    fate[i] = GONE /* last, since a launcher takes no step after it */
}

active [N] proctype launcher() provided (fate[_pid] == ACTIVE) {
    byte j;
    bool conflict;
    do
    :: !FOR_ANY(BLOCKS, _pid) -> /* the first read, or a wait that ends; stale at once */
       atomic { published = published | BIT(_pid); locked = locked | BIT(_pid) } /* rename */
#ifndef NO_SECOND_READ
       read_folder();
#endif
       if
       :: d_step { conflict ->
#ifndef NO_WITHDRAWAL
                   withdraw();
#endif
                   conflict = false }
       :: atomic { !conflict -> confirmed = confirmed | BIT(_pid) }; break
       fi
    od;
    atomic { assert(!FOR_ANY(WORKS_BESIDE, _pid)); working = working | BIT(_pid) }
    if :: locked = locked & ~BIT(_pid) /* a job may close its descriptors */ :: skip fi;
    atomic { end_process(_pid) } /* its record stays behind */
}

#define SETTLED(i) (fate[i] != ACTIVE || FOR_ANY(BLOCKS_STOPPED, i))

active proctype misfortune() {
    byte i;
    atomic { /* every choice of cards, but for the order of the launchers */
        select (i : 1 .. 3); wants[0] = i;
        select (i : wants[0] .. 3); wants[1] = i;
        select (i : wants[1] .. 3); wants[2] = i;
        for (i : 0 .. N - 1) { fate[i] = ACTIVE }
        i = 0
    }
    do
    :: atomic {
           if :: i = 0 :: i = 1 :: i = 2 fi;
           if
           :: fate[i] != GONE -> end_process(i)
           :: fate[i] == ACTIVE -> fate[i] = STOPPED
           :: else
           fi;
           i = 0
       }
    :: break
    od;
    /* Once nothing can move, only a stopped launcher's own cards may still be waited for. */
    timeout -> assert(SETTLED(0) && SETTLED(1) && SETTLED(2))
}
