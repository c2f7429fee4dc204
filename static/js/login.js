// A refused token is answered in place. Back should ask for this page anew, and not offer to send that token again.
history.replaceState(null, "", location.href);
