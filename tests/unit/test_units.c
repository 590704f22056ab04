#include "unit.h"

#include "base/units.h"

TEST(sizes)
{
    static const struct {
        const char *text;
        int64_t bytes;
    } good[] = {
        {"20G", 20 * GIB},     {"20GB", 20 * GIB}, {"20GiB", 20 * GIB}, {"1.5g", 1536 * MIB},
        {"512 mb", 512 * MIB}, {".5T", 512 * GIB}, {"7B", 7},           {"0K", 0}};
    static const char *const bad[] = {"",     "20",    "G",    "-1G", "1e3M",        "0x10G",
                                      "1,5G", "1.2.G", "20Gx", "1BB", "99999999999T"};
    Error error;
    int64_t bytes;
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_true(parse_size("size", good[i].text, &bytes, &error));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_false(parse_size("size", bad[i], &bytes, &error));
}

TEST(times)
{
    static const struct {
        const char *text, *shown;
        int64_t span;
    } good[] = {{"90s", "1m30s", 90 * SECOND},  {"90", "1m30s", 90 * SECOND},
                {"10m", "10m", 10 * MINUTE},    {"1h30m", "1h30m", 90 * MINUTE},
                {"1.5h", "1h30m", 90 * MINUTE}, {"2d 5min", "2d", 2 * DAY + 5 * MINUTE},
                {"500ms", "0.5s", SECOND / 2},  {"0", "0s", 0}};
    static const char *const bad[] = {"",        "h",  "1h30",    "-1s",   "1:30", "1y",
                                      "1:60:00", "2-", "1:2:3:4", "3651d", "inf"};
    Error error;
    int64_t span;
    for (size_t i = 0; i < LENGTH(good); i++) {
        char buffer[32];
        Text text = TEXT(buffer);
        assert_true(parse_time("time", good[i].text, &span, &error));
        assert_int_equal(span, good[i].span);
        text_add_time(&text, span);
        assert_string_equal(buffer, good[i].shown);
    }
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_false(parse_time("time", bad[i], &span, &error));
}

TEST(text_is_cut_by_columns_and_never_inside_a_character)
{
    char wide[] = "学習を実行", small[8];
    assert_int_equal(text_width(wide), 10);
    text_shorten(wide, 7);
    assert_string_equal(wide, "学習..");
    Text text = TEXT(small);
    text_add_printable(&text, "学習を");
    assert_string_equal(small, "学...");
}

TEST(text_knows_when_it_overflowed)
{
    char buffer[8];
    Error error;
    Text text = TEXT(buffer);
    text_add(&text, "1234567");
    assert_true(text_check_whole(&text, "the mask", &error));
    text_add(&text, "8");
    text_add(&text, "9");
    assert_string_equal(buffer, "1234...");
    assert_false(text_check_whole(&text, "the mask", &error));
    assert_non_null(strstr(error.message, "the mask would be over the limit of 7 bytes"));
    error_set(&error, ERROR_USAGE, "%*s", MESSAGE_SIZE, "");
    assert_true(ends_with(error.message, " ..."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes), cmocka_unit_test(times),
        cmocka_unit_test(text_knows_when_it_overflowed),
        cmocka_unit_test(text_is_cut_by_columns_and_never_inside_a_character)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
