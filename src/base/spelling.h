/* Finds the known word that a misspelt one most likely meant. */
#pragma once

/* The number of single-letter insertions, deletions, changes and swaps between two words, ignoring case. */
int spelling_distance(const char *typed, const char *known);
