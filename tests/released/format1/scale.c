/* The source of failamp-report.jsonl. */
void scale(double *values, int count) {
    for (int i = 0; i < count; i++) values[i] *= 2;
}

double get_first(const double *values) { return values[0]; }
