// A wrong token is answered at the same URL. Back should reload this page, and not offer to send that token again.

history.replaceState(null, "", location.href);
