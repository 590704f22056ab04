#pragma once

/* Asks for huge pages behind the zero-filled data of the loaded library that holds `function`.
 * It is only advice: where the kernel has none to give, nothing changes. */
void advise_huge_pages(const void *function);
