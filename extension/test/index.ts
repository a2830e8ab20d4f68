import "./decode.test";
import "./history.test";
import "./motion.test";
import "./names.test";
import "./recording.test";
import "./search.test";
