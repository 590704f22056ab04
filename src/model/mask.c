#include "model/mask.h"

void text_add_masks(Text *text, const RuntimeSettings *settings, const Terms *terms)
{
    if (settings->mask)
        text_add(text, "%s='%.200s'",
                 settings->variable ? settings->variable : terms->mask_variable, settings->mask);
    if (settings->inner_mask)
        text_add(text, " with %s='%.200s'", settings->inner_variable, settings->inner_mask);
}
