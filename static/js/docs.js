import { root } from "./api.js";

SwaggerUIBundle({ url: `${root}/openapi.json`, dom_id: "#swagger-ui", deepLinking: true, validatorUrl: null });
