/* A library that needs static TLS. */
__attribute__((tls_model("initial-exec"))) _Thread_local char filler[16];

char *filler_of_thread(void) {
    return filler;
}
