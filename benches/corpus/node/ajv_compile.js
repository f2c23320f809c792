// Validates sign-ups with Ajv against a schema that is built anew for each call.
const Ajv = require("ajv");

const ajv = new Ajv();

function checkSignUp(form) {
  const schema = {
    type: "object",
    required: ["name"],
    properties: { name: { type: "string" }, age: { type: "integer" } },
  };
  return ajv.validate(schema, form);
}

let n = 0;
setInterval(() => {
  n += 1;
  checkSignUp({ name: `user-${n}`, age: 18 + (n % 60) });
  if (n === 100) console.log("ready");
}, 15);
