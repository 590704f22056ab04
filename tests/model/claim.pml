/* The claim protocol of src/acquire/claim.c and src/lease/: three launchers, two cards.
 * Any launcher may crash, or be stopped for good, between any two steps; interleaving covers the
 * stops that end. The queue is left out: it only decides who tries, never who wins.
 *
 * Each of NO_SECOND_READ, TEXT_BEFORE_LOCK and NO_WITHDRAWAL breaks one rule, and must be caught. */
#define N 3
#define BIT(i) (1 << (i))

mtype = { ACTIVE, STOPPED, GONE };
mtype fate[N] = ACTIVE;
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

/* No snapshot: readdir promises only the names that were there all along, and each record is read
 * in two steps. */
inline read_folder() {
    atomic { conflict = false; listed[_pid] = published & ~BIT(_pid) }
    for (j : 0 .. N - 1) {
        if
        :: atomic { listed[_pid] & BIT(j) && RIVALS(_pid, j) ->
#ifdef TEXT_BEFORE_LOCK
                    seen = (confirmed & BIT(j)) != 0 }
           atomic { conflict = conflict || locked & BIT(j) || (seen && fate[j] != GONE);
#else
                    seen = (locked & BIT(j)) != 0 }
           atomic { conflict = conflict || seen || (confirmed & BIT(j) && fate[j] != GONE);
#endif
                    seen = false }
        :: else
        fi
    }
    listed[_pid] = 0
}

/* Names are never reused, so a scan that listed this record will not find the next. */
inline withdraw() {
    d_step {
        published = published & ~BIT(_pid);
        locked = locked & ~BIT(_pid);
        for (j : 0 .. N - 1) { listed[j] = listed[j] & ~BIT(_pid) }
    }
}

inline end_process(i) {
    fate[i] = GONE;
    locked = locked & ~BIT(i);
    working = working & ~BIT(i)
}

active [N] proctype launcher() provided (fate[_pid] == ACTIVE) {
    byte j;
    bool conflict, seen;
    if :: wants[_pid] = 1 :: wants[_pid] = 2 :: wants[_pid] = 3 fi;
    do
    :: !FOR_ANY(BLOCKS, _pid) -> /* the first read, or a wait that ends; stale at once */
       atomic { published = published | BIT(_pid); locked = locked | BIT(_pid) } /* rename */
#ifndef NO_SECOND_READ
       read_folder();
#endif
       if
       :: conflict ->
#ifndef NO_WITHDRAWAL
          withdraw();
#endif
          conflict = false
       :: else -> break
       fi
    od;
    confirmed = confirmed | BIT(_pid);
    atomic { assert(!FOR_ANY(WORKS_BESIDE, _pid)); working = working | BIT(_pid) }
    if :: locked = locked & ~BIT(_pid) /* a job may close its descriptors */ :: skip fi;
    atomic { end_process(_pid) } /* its record stays behind */
}

#define SETTLED(i) (fate[i] != ACTIVE || FOR_ANY(BLOCKS_STOPPED, i))

active proctype misfortune() {
    byte i;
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
