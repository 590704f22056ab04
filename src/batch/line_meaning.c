#include "batch/line_meaning.h"
#include "batch/shell_tokens.h"

#include <ctype.h>
#include <stdio.h>

#define MUST_SUCCEED "cd pushd popd conda mamba micromamba module ml spack workon pyenv"
#define RUNS_CODE "source . eval"
#define ASSIGNS "export declare typeset readonly"
#define SETS_STATE "set setenv unset unsetenv alias shopt setopt umask ulimit trap deactivate"
/* What may stand beside those, as in "mkdir -p out && cd out". */
#define HARMLESS "test [ [[ mkdir echo printf true : exit return command type"
/* Programs that give each line the answer that they would have given the script once. */
#define STEADY                                                                                     \
    "cd pwd dirname basename realpath readlink which command echo printf cat hostname whoami id "  \
    "nproc uname conda git expr seq ls"

#define OPENS "if for while until case select {"
#define CLOSES "fi done esac }"
#define CONTINUES "then else elif do ! time"

/* The line so far. */
typedef struct {
    LineMeaning *meaning;
    int depth, subshells; /* compound commands that are open, and brackets among them */
    int cases;
    bool in_function, unbalanced, has_document, waits, pipes;
    int commands, setters, workers;
    Token unsteady; /* an assignment that would give each line another value */

    /* The simple command that it is in. */
    Token program;
    int words, assignments;
    bool is_header; /* it is "for x in a b", or "case x in" */
    bool has_state_verb;
    bool writes_file;
} Reading;

static bool is_steady(Token assignment)
{
    if (token_find(assignment, "RANDOM") || token_find(assignment, "$$") ||
        token_find(assignment, "$!"))
        return false;
    bool in_backquotes = false;
    for (const char *at = assignment.text; at < assignment.text + assignment.length; at++) {
        in_backquotes ^= *at == '`';
        if (!(*at == '`' && in_backquotes) && !(starts_with(at, "$(") && at[2] != '('))
            continue;
        const char *program = at + (*at == '`' ? 1 : 2);
        program += strspn(program, " ");
        if (!token_is((Token){TOKEN_WORD, program, strcspn(program, " )`")}, STEADY))
            return false;
    }
    return true;
}

/* {1..4}, and {a,b} unless it looks like a dictionary. */
static bool expands_braces(const char *brace, const char *end)
{
    size_t length = strcspn(brace + 1, "{}:='\" ");
    Token inside = {TOKEN_WORD, brace + 1, length};
    return brace + length + 1 < end && brace[length + 1] == '}' &&
           (token_find(inside, "..") || token_find(inside, ","));
}

static const char *bash_syntax_in_word(Token word)
{
    const char *end = word.text + word.length;
    char quote = '\0';
    for (const char *at = word.text; at < end; at++) {
        if (*at == '\\' && quote != '\'')
            at++;
        else if (quote != '\'' && (starts_with(at, "$RANDOM") || starts_with(at, "${BASH_") ||
                                   starts_with(at, "$BASH_SOURCE")))
            return at[1] == 'R' ? "$RANDOM" : "$BASH_SOURCE";
        else if (!quote && starts_with(at, "$'"))
            return "$'...'";
        else if (!quote && *at == '{' && (at == word.text || at[-1] != '$') &&
                 expands_braces(at, end))
            return "{...}, as a list of words,";
        else if (*at == quote || (!quote && (*at == '\'' || *at == '"')))
            quote = (char)(quote ? '\0' : *at);
    }
    if (starts_with(word.text, "<(") || starts_with(word.text, ">("))
        return "<(...)";
    size_t name = token_assigns(word);
    return name && word.text[name + 1] == '(' ? "an array" : NULL;
}

static const char *bash_syntax(Token token, bool begins_command)
{
    if (token.kind != TOKEN_WORD)
        return token_is(token, "&> &>>") ? "&>"
               : token_is(token, "|&")   ? "|&"
               : token_is(token, "<<<")  ? "<<<"
                                         : NULL;
    if (begins_command && token_is(token, "[["))
        return "[[";
    if (begins_command && starts_with(token.text, "((") && token.text[token.length - 2] == ')')
        return "((";
    if (begins_command && token_assigns(token) && token.text[token_assigns(token)] == '+')
        return "+=";
    if (begins_command && token_is(token, "function declare typeset shopt pushd popd let"))
        return "a command that is built into bash";
    return bash_syntax_in_word(token);
}

static bool sets_state(const Reading *reading)
{
    Token program = reading->program;
    if (!reading->words)
        return reading->assignments > 0;
    if (token_is(program, "exec"))
        return reading->words == 1;
    if (token_is(program, "conda mamba micromamba spack pyenv"))
        return reading->has_state_verb;
    return token_is(program, MUST_SUCCEED " " RUNS_CODE " " ASSIGNS " " SETS_STATE);
}

static void end_command(Reading *reading)
{
    LineMeaning *meaning = reading->meaning;
    Token program = reading->program;
    if ((reading->words || reading->assignments) && !reading->is_header && !reading->in_function) {
        bool sets = sets_state(reading) && !reading->subshells;
        reading->commands++;
        reading->setters += sets;
        reading->workers +=
            !sets && (reading->writes_file || !(reading->words && token_is(program, HARMLESS)));
        reading->waits |= reading->words && token_is(program, "wait");
        meaning->must_succeed = sets && reading->words && token_is(program, MUST_SUCCEED);
        meaning->does_more |= !sets || (reading->words && token_is(program, RUNS_CODE));
        if (reading->commands > 1 || reading->assignments != 1 ||
            (reading->words && !token_is(program, "export")))
            meaning->variable = NULL;
    }
    reading->words = reading->assignments = 0;
    reading->is_header = reading->has_state_verb = reading->writes_file = false;
}

static bool read_keyword(Reading *reading, Token token)
{
    if (token_is(token, OPENS)) {
        reading->depth++;
        reading->cases += token_is(token, "case");
        reading->is_header = token_is(token, "for case select");
        reading->words = reading->is_header;
    } else if (token_is(token, CLOSES)) {
        reading->unbalanced |= --reading->depth < 0;
        reading->cases -= token_is(token, "esac");
        reading->in_function &= reading->depth > 0;
    } else if (token_is(token, CONTINUES)) {
        reading->unbalanced |= reading->depth == 0 && !token_is(token, "! time");
    } else {
        return false;
    }
    return true;
}

static void read_word(Reading *reading, Token token)
{
    if (!reading->words && !reading->assignments && read_keyword(reading, token))
        return;
    if (token_assigns(token) && (!reading->words || token_is(reading->program, ASSIGNS))) {
        reading->assignments++;
        reading->meaning->variable = token.text;
        reading->meaning->variable_length = token_assigns(token);
        if (!reading->in_function && !is_steady(token))
            reading->unsteady = token;
        return;
    }
    if (reading->words++ == 0)
        reading->program = token;
    reading->has_state_verb |=
        reading->words <= 3 && token_is(token, "activate deactivate load unload shell");
    /* As in "function f {". */
    if (reading->words == 2 && token_is(reading->program, "function")) {
        reading->in_function = true;
        reading->setters++;
        reading->words = 0;
    }
}

static void read_operator(Reading *reading, Token token, const char **rest)
{
    const char *after = *rest;
    if (token_is(token, "(") && token_is(token_next(&after), ")")) {
        reading->in_function = true;
        reading->setters++;
        *rest = after;
    } else if (token_is(token, ")") && reading->cases && !reading->subshells) {
        reading->is_header = true; /* the end of a pattern */
    }
    end_command(reading);
    if (*rest != after || !token_is(token, "(")) {
        reading->subshells += token_is(token, "(") -
                              (token_is(token, ")") && (reading->subshells || !reading->cases));
        reading->unbalanced |= reading->subshells < 0;
    }
    reading->pipes |= token_is(token, "| |& &") && !reading->in_function && !reading->cases;
    reading->meaning->leaves_background |= token_is(token, "&");
}

/* Returns the last token. */
static Token read_tokens(Reading *reading, const char *line)
{
    LineMeaning *meaning = reading->meaning;
    Token last = {TOKEN_END, line, 0};
    for (Token token; (token = token_next(&line)).kind != TOKEN_END; last = token) {
        if (!meaning->bash_only)
            meaning->bash_only =
                bash_syntax(token, !reading->words && last.kind != TOKEN_REDIRECTION);
        if (token.kind == TOKEN_OPERATOR)
            read_operator(reading, token, &line);
        else if (token.kind == TOKEN_WORD && last.kind != TOKEN_REDIRECTION)
            read_word(reading, token);
        reading->writes_file |= last.kind == TOKEN_REDIRECTION && token_find(last, ">") &&
                                !token_is(token, "/dev/null 1 2");
        reading->has_document |=
            token.kind == TOKEN_REDIRECTION && token_find(token, "<<") && !token_find(token, "<<<");
        meaning->redirects_both |= token_is(token, "&> &>>");
    }
    end_command(reading);
    return last;
}

static bool check_whole(const Reading *reading, Token last, Error *error)
{
    if (last.kind == TOKEN_UNCLOSED)
        return fail(error, ERROR_USAGE,
                    "a quote or a bracket is not closed on this line; close it, or end the line "
                    "with a backslash");
    if (reading->has_document)
        return fail(error, ERROR_USAGE,
                    "a here-document (<<) takes several lines, and each line is a job; put it in a "
                    "script, and name that here");
    if (reading->depth || reading->subshells || reading->unbalanced || reading->in_function)
        return fail(error, ERROR_USAGE,
                    "a loop, an if, a function or a bracket goes over several lines, and each line "
                    "is a job; write it on one line, or run the file as a "
                    "script with 'gpuset run --detach --' before each command that needs a GPU");
    return !token_is(last, "&& || | |&") ||
           fail(error, ERROR_USAGE,
                "the line ends in %.*s, but each line is a job; put a backslash after that",
                (int)last.length, last.text);
}

static LineRole role_of(const Reading *reading, Token last)
{
    Token program = reading->program;
    if (reading->commands == 1 && !reading->depth && program.text && !reading->setters) {
        if (token_is(program, "wait"))
            return MEANS_WAIT;
        if (token_is(program, "exit") && token_is(last, "exit 0"))
            return MEANS_EXIT;
    }
    return reading->setters && !reading->workers && !reading->pipes ? MEANS_SETUP : MEANS_JOB;
}

bool line_meaning(const char *line, Dialect dialect, LineMeaning *meaning, Error *error)
{
    *meaning = (LineMeaning){.length = strlen(line)};
    Reading reading = {.meaning = meaning};
    Token last = read_tokens(&reading, line);
    meaning->role = role_of(&reading, last);
    meaning->leaves_background &= !reading.waits;
    meaning->ends_in_background = token_is(last, "&") && last.text > line;
    if (meaning->ends_in_background || meaning->role == MEANS_SETUP)
        meaning->length = (size_t)(last.text - line) + (token_is(last, "& ;") ? 0 : last.length);
    while (meaning->ends_in_background && meaning->length > 1 &&
           isblank((unsigned char)line[meaning->length - 1]) && line[meaning->length - 2] != '\\')
        meaning->length--;
    if (dialect == DIALECT_OTHER)
        return true;
    if (meaning->role == MEANS_SETUP && reading.unsteady.text) {
        int name = (int)smaller((int64_t)token_assigns(reading.unsteady), 60);
        return fail(error, ERROR_USAGE,
                    "each line would work out %.*s anew, and could get another value; export it "
                    "before 'gpuset batch' instead",
                    name, reading.unsteady.text);
    }
    return check_whole(&reading, last, error);
}

static bool is_own_mask(Token value, const char *variable, const char *own)
{
    char list[256], entry[64];
    if (token_find(value, variable) || token_find(value, "GPUSET_"))
        return true;
    size_t quotes = strspn(value.text, "\\\"'");
    quotes = (size_t)smaller((int64_t)quotes, (int64_t)value.length);
    snprintf(list, sizeof list, "%.*s",
             (int)smaller((int64_t)strcspn(value.text + quotes, "\\\"'; "),
                          (int64_t)(value.length - quotes)),
             value.text + quotes);
    for (const char *rest = list; text_next_entry(&rest, entry, sizeof entry);)
        if (!same(entry, "-1") && !text_has_word(own, entry))
            return false;
    return true;
}

bool line_check_mask(const char *line, const char *variable, const char *own, Error *error)
{
    Token program = {0}, last = {0};
    for (Token token; (token = token_next(&line)).kind != TOKEN_END; last = token) {
        if (token.kind == TOKEN_OPERATOR || (!program.text && !token_assigns(token)))
            program = token.kind == TOKEN_OPERATOR || token_is(token, CONTINUES " {") ? (Token){0}
                                                                                      : token;
        const char *name = token_find(token, variable), *end = token.text + token.length;
        if (!name || token_is(program, "echo printf grep sed") ||
            (name > token.text && (isalnum((unsigned char)name[-1]) || strchr("_${", name[-1]))))
            continue;
        const char *value = name + strlen(variable) + 1;
        bool unsets = token_is(token, variable) &&
                      (token_is(program, "unset unsetenv setenv") || token_is(last, "-u"));
        if ((unsets && !text_has_word(own, OWN_WITHOUT_MASK)) ||
            (value <= end && value[-1] == '=' &&
             !is_own_mask((Token){TOKEN_WORD, value, (size_t)(end - value)}, variable, own)))
            return fail(error, ERROR_USAGE,
                        "the line replaces %s, and so could land on somebody else's GPU; take that "
                        "out, since gpuset sets it for each line (-g chooses cards)",
                        variable);
    }
    return true;
}

/* A line that keeps track of its own background work needs the very processes that it started. In
 * zsh, & would take only the last command of the list. */
void line_add_watched(Text *script, const char *line, Dialect dialect)
{
    const char *copied = line;
    bool may = (dialect == DIALECT_POSIX || dialect == DIALECT_BASH) && !strstr(line, "$!") &&
               !strstr(line, "kill");
    for (Token token; may && (token = token_next(&line)).kind != TOKEN_END;)
        if (token_is(token, "&")) {
            text_add(script, "%.*s || kill -s USR2 $PPID ", (int)(token.text - copied), copied);
            copied = token.text;
        }
    text_add(script, "%s", copied);
}
