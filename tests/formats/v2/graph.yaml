version: 1
objects:
  cup:
    aliases: [mug, coffee mug, coffee cup, teacup, measuring cup]
  kettle:
    aliases: [teapot, tea kettle, electric kettle, water boiler]
    affordances: [pourable]
  water:
    aliases: [hot water]
    affordances: [boilable, pourable]
affordances:
  boilable:
    tools: [kettle]
  pourable:
    tools: [cup]
actions:
  pour_water:
    tools: [cup, kettle]
    objects: [kettle, water]
  take_cup:
    objects: [cup]
