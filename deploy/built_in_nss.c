// Linked into the static binary. Without it, glibc would load the plugins that the host's nsswitch.conf names, and
// those were built for another glibc.
#include <nss.h>

__attribute__((constructor)) static void use_built_in_lookups(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("services", "files");
}
